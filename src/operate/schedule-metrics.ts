import { Gauge, Registry } from 'prom-client';
import { storedMs } from '../accept/ticks/ticks-sql.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { App } from '../define/app.js';

interface Group {
  /** Null for all schedules that were put, whose names may be as many as the tenants. */
  name: string | null;
  count: number;
  broken: number;
  lastAt: number | null;
  nextAt: number;
  lateSeconds: number;
}

// A definition that has left the code keeps its row for an hour, and must not look late meanwhile.
const GROUPS = `
  select case when digest is not null then name end as name, count(*)::int as count, count(problem)::int as broken,
    ${storedMs('max(last_at)')} as "lastAt", ${storedMs('min(next_at)')} as "nextAt",
    greatest(0, date_part('epoch', now() - min(next_at))) as "lateSeconds"
  from onceward.schedules where app = $1 and (digest is null or name = any($2)) group by 1`;

/** The gauges of schedules, as Prometheus text. An app that has none gets no text. */
export async function readScheduleGauges(app: App, on: Queryable): Promise<string> {
  const groups = await queryRows<Group>(on, GROUPS, [app.name, app.schedules.map(({ name }) => name)]);
  if (groups.length === 0) return '';
  const registry = new Registry();
  registry.setDefaultLabels({ app: app.name });
  const gauge = (name: string, help: string, labelNames: string[] = []): Gauge =>
    new Gauge({ name: `onceward_${name}`, help, labelNames, registers: [registry] });
  const count = gauge('schedules', 'Schedules, whether defined or put.');
  const broken = gauge('schedules_broken', 'Schedules whose tick could not be made into a request.');
  const late = gauge('schedule_lag_seconds', 'How long the oldest tick that is not recorded has been due.');
  const last = gauge('schedule_last_tick_timestamp_seconds', 'The last tick of a defined schedule.', ['schedule']);
  const next = gauge('schedule_next_tick_timestamp_seconds', 'The next tick of a defined schedule.', ['schedule']);
  late.set(Math.max(...groups.map(({ lateSeconds }) => lateSeconds)));
  for (const group of groups) {
    count.inc(group.count);
    broken.inc(group.broken);
    if (group.name === null) continue;
    next.set({ schedule: group.name }, group.nextAt / 1000);
    if (group.lastAt !== null) last.set({ schedule: group.name }, group.lastAt / 1000);
  }
  return `\n${await registry.metrics()}`;
}
