import { PrismaPg } from '@prisma/adapter-pg';
import { TenantsService } from './auth/tenants.service.js';
import { PrismaService } from './prisma/prisma.service.js';

const [, , id] = process.argv;
if (!id) throw new Error('Name the tenant, as in: node dist/src/add-tenant.js acme');
const prisma = new PrismaService({ adapter: new PrismaPg({ connectionString: process.env.DATABASE_URL }) });
console.log(await new TenantsService(prisma).create(id).finally(() => prisma.$disconnect()));
