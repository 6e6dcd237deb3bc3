// After a change to schema.ts: npm install --save-dev drizzle-kit && npx drizzle-kit generate
export default { dialect: 'postgresql', schema: './schema.ts', out: './migrations', casing: 'snake_case' };
