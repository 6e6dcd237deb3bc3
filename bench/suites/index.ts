import type { Suite } from '../harness/suite.js';
import { calls } from './calls.js';
import { distance } from './distance.js';
import { duplicates } from './duplicates.js';
import { http } from './http.js';
import { idle, large, memory, storage } from './large.js';
import { halfLoad, latency } from './latency.js';
import { dashboard, purging } from './operations.js';
import { fairness, overload } from './overload.js';
import { cost, handlers, hot, kafka, prisma, rawJob, uniform, workflow } from './rates.js';
import { schedules } from './schedules.js';
import { smallTenant, throttle } from './sharing.js';
import { tenantHandlers, tenantTransitions } from './tenants.js';
import { children, signal, sleeps, streams, waiting } from './waits.js';

export const SUITES: Suite[] = [
  ...[uniform, hot, handlers, prisma, workflow, rawJob, kafka, duplicates, latency, halfLoad, http, cost, distance],
  ...[idle, storage, calls, overload, fairness, large, memory, dashboard, purging],
  ...[signal, sleeps, waiting, children, streams],
  ...[tenantHandlers, tenantTransitions],
  ...[smallTenant, throttle, schedules],
];
