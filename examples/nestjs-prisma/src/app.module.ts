import { Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { OncewardExceptionFilter, OncewardModule } from 'onceward/nestjs';
import { AuthModule } from './auth/auth.module.js';
import { HoldsModule } from './holds/holds.module.js';
import { PrismaModule } from './prisma/prisma.module.js';
import { ShowsModule } from './shows/shows.module.js';

@Module({
  imports: [
    OncewardModule.forRoot({ app: { name: 'bookings', requireScope: true } }),
    PrismaModule,
    AuthModule,
    ShowsModule,
    HoldsModule,
  ],
  providers: [{ provide: APP_FILTER, useClass: OncewardExceptionFilter }],
})
export class AppModule {}
