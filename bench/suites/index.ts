import type { Suite } from '../harness/suite.js';
import { calls } from './calls.js';
import { distance } from './distance.js';
import { duplicates } from './duplicates.js';
import { takeover, workers } from './fleet.js';
import { http } from './http.js';
import { idle, large, memory, storage } from './large.js';
import { latency, paced } from './latency.js';
import { dashboard, purging } from './operations.js';
import { fairness, overload } from './overload.js';
import { hot, kafka, prisma, rawJob, transfers, uniform, workflow } from './rates.js';
import { schedules } from './schedules.js';
import { smallTenant, throttle } from './sharing.js';
import { tenantHandlers, tenantTransitions } from './tenants.js';
import { children, signal, sleeps, streams, waiting } from './waits.js';

export const SUITES: Suite[] = [
  ...[uniform, hot, transfers, prisma, workflow, rawJob, kafka, duplicates, latency, paced, http, distance],
  ...[idle, storage, calls, overload, fairness, large, memory, dashboard, purging],
  ...[signal, sleeps, waiting, children, streams],
  ...[tenantHandlers, tenantTransitions],
  ...[smallTenant, throttle, schedules],
  ...[workers, takeover],
];
