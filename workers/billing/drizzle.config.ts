import { defineConfig } from 'drizzle-kit';

// After a change to schema.ts, run `npx drizzle-kit generate` in this folder.
export default defineConfig({
  dialect: 'postgresql',
  schema: './schema.ts',
  out: './migrations',
  casing: 'snake_case',
});
