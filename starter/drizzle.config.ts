// After a change to schema.ts: npx drizzle-kit generate
export default { dialect: 'postgresql', schema: './schema.ts', out: './migrations', casing: 'snake_case' };
