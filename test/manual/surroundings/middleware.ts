import type { Express } from 'express';
import type { FastifyInstance } from 'fastify';
import type { Hono } from 'hono';

declare module 'fastify' {
  interface FastifyRequest {
    user?: { id: string };
  }
}

export declare const app: Express;
export declare const fastify: FastifyInstance;
export declare const hono: Hono<{ Variables: { user?: { id: string } } }>;
