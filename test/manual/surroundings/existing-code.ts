import type { Job } from 'bullmq';
import type { Application } from 'express';
import type { Transaction } from 'onceward';
import * as forBullmq from 'onceward/bullmq';
import * as forExpress from 'onceward/express';

declare global {
  namespace Express {
    interface Request {
      user: { id: string };
    }
  }
}

export const idempotency = forExpress.idempotency;
export const guardProcessor = forBullmq.guardProcessor;
export declare const app: Application;
export declare const input: { to: string };
export declare const value: unknown;
export declare function sendMail(job: Job): Promise<void>;
export declare function sendEmail(mail: unknown): Promise<string>;
export declare function book(tx: Transaction, entry: unknown): Promise<void>;
