import { Global, Logger, Module, type OnApplicationShutdown } from '@nestjs/common';
import { joinPrisma } from 'onceward/prisma';
import { Pool } from 'pg';
import { PrismaService } from './prisma.service.js';

function openPool(): Pool {
  const pool = new Pool({ connectionString: process.env.DATABASE_URL, connectionTimeoutMillis: 5000 });
  return pool.on('error', (error) => Logger.warn(`An idle connection was lost: ${error.message}`, 'Pool'));
}

@Global()
@Module({
  providers: [
    { provide: Pool, useFactory: openPool },
    {
      provide: PrismaService,
      inject: [Pool],
      // This line makes every service's writes commit with the stored answer of the route or step that calls it.
      useFactory: (pool: Pool) => joinPrisma(pool, (adapter) => new PrismaService({ adapter })),
    },
  ],
  exports: [PrismaService],
})
export class PrismaModule implements OnApplicationShutdown {
  constructor(private readonly pool: Pool) {}

  onApplicationShutdown(): Promise<void> {
    return this.pool.end();
  }
}
