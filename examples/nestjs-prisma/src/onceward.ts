import { NestFactory } from '@nestjs/core';
import { appOf } from 'onceward/nestjs';
import { AppModule } from './app.module.js';

// What `onceward migrate` and the operator commands load.
export default appOf(NestFactory.create(AppModule, { logger: ['error'] }));
