import { Module } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { ApiKeyGuard } from './api-key.guard.js';
import { TenantsService } from './tenants.service.js';

@Module({ providers: [TenantsService, { provide: APP_GUARD, useClass: ApiKeyGuard }] })
export class AuthModule {}
