import { type App, defineApp, defineSchedule } from 'onceward';
import { TIME_ZONE } from './calendar.js';
import { defineNight } from './night.js';
import { type Provider, providerLimit } from './provider.js';
import { defineRenewal } from './renewal.js';
import { StandInProvider } from './stand-in.js';
import { defineSubscriptionCommands } from './subscriptions.js';

export interface BillingOptions {
  provider: Provider;
  /** How many renewals one transaction submits. */
  pageSize?: number;
}

export function billingApp({ provider, pageSize = 200 }: BillingOptions): App {
  const renewal = defineRenewal(provider);
  const night = defineNight(renewal, pageSize);
  const forTenants = defineSubscriptionCommands(renewal);
  return defineApp({
    name: 'billing',
    commands: [...forTenants, renewal, night],
    // A renewal under an id of a caller's choice could run beside the night's own, so tenants cannot send one.
    expose: forTenants,
    throttles: [providerLimit],
    // A night renews all that is due by then, so it also makes up for any nights that were missed.
    schedules: [
      defineSchedule({ name: 'renewals', cron: '0 2 * * *', timeZone: TIME_ZONE, command: night, input: {} }),
    ],
    migrations: new URL('./migrations', import.meta.url),
    drizzle: { casing: 'snake_case' },
  });
}

export default billingApp({ provider: new StandInProvider() });
