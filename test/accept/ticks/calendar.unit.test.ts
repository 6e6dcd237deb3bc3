import { expect, test } from 'vitest';
import { z } from 'zod';
import { dueTicks } from '../../../src/accept/ticks/due-ticks.js';
import { defineApp } from '../../../src/define/app.js';
import { Calendar } from '../../../src/define/calendar.js';
import { defineCommand } from '../../../src/define/command.js';
import { defineSchedule } from '../../../src/define/schedule.js';

const at = (time) => Date.parse(`${time}Z`);
const shown = (ms) => new Date(ms).toISOString().slice(5, 16);

// Each row has the zone, the expression, an instant in UTC, and the ticks that follow it in UTC.
test.each([
  ['Europe/Berlin', '30 2 * * *', '2027-03-27T00:00', '03-27T01:30 03-28T01:00 03-29T00:30'],
  ['Europe/Berlin', '*/30 * * * *', '2027-03-28T00:00', '03-28T00:30 03-28T01:00 03-28T01:30'],
  ['Europe/Berlin', '30 2 * * *', '2027-10-30T12:00', '10-31T00:30 11-01T01:30'],
  ['Europe/Berlin', '30 2 * * *', '2027-10-31T01:10', '11-01T01:30'],
  ['Europe/Berlin', '*/30 * * * *', '2027-10-30T23:45', '10-31T00:00 10-31T00:30 10-31T02:00'],
  ['America/New_York', '30 2 * * *', '2027-03-13T12:00', '03-14T07:00 03-15T06:30'],
  ['America/New_York', '30 1 * * *', '2027-11-06T12:00', '11-07T05:30 11-08T06:30'],
  // These clocks move by half an hour.
  ['Australia/Lord_Howe', '15 2 * * *', '2027-10-02T00:00', '10-02T15:30 10-03T15:15'],
  ['Australia/Lord_Howe', '45 1 * * *', '2027-04-03T00:00', '04-03T14:45 04-04T15:15'],
  // These skip midnight, and Samoa's once skipped a whole day.
  ['America/Santiago', '0 0 * * *', '2024-09-07T12:00', '09-08T04:00 09-09T03:00'],
  ['Pacific/Apia', '0 9 * * *', '2011-12-29T00:00', '12-29T19:00 12-30T10:00 12-30T19:00'],
  ['Asia/Kathmandu', '0 0 L * *', '2028-02-01T00:00', '02-28T18:15 03-30T18:15'],
  ['UTC', '0 0 1 * MON', '2027-03-30T00:00', '04-01T00:00 04-05T00:00'],
])('in %s, "%s" after %s', (timeZone, cron, from, expected) => {
  const calendar = new Calendar({ cron, timeZone });
  let tick = at(from);
  const ticks = expected.split(' ').map(() => {
    tick = calendar.after(tick);
    return shown(tick);
  });
  expect(ticks.join(' ')).toBe(expected);
});

test('missed decides which overdue ticks are recorded, however many there are', () => {
  const due = (missed, now, more = {}) => {
    const timing = { cron: '0 * * * *', timeZone: 'UTC', missed, overlap: 'allow' as const, ...more };
    const { times, nextAt } = dueTicks({ ...timing, nextAt: at('2027-01-01T00:00') }, at(now));
    return [times.map(shown), shown(nextAt)];
  };
  expect(due('latest', '2027-01-01T02:30')).toEqual([['01-01T02:00'], '01-01T03:00']);
  expect(due('all', '2027-01-01T02:00')).toEqual([['01-01T00:00', '01-01T01:00', '01-01T02:00'], '01-01T03:00']);
  expect(due('all', '2027-01-01T02:30', { overlap: 'skip' })[0]).toEqual(['01-01T02:00']);
  expect(due('skip', '2027-01-01T02:01:01')).toEqual([[], '01-01T03:00']);
  expect(due('skip', '2027-01-01T02:00:59')[0]).toEqual(['01-01T02:00']);
  const [bounded] = due('all', '2037-01-01T00:00', { cron: '* * * * *' });
  expect([bounded.length, bounded[0], bounded[99]]).toEqual([100, '12-31T22:21', '01-01T00:00']);
});

const command = defineCommand({ name: 'renew', input: z.object({ days: z.int() }), handle: () => null });
const sound = { name: 'nightly', cron: '0 2 * * *', command, input: { days: 1 } };

test.each([
  [{ cron: '0 2 * *' }, 'cron: "0 2 * *" must have five fields'],
  [{ cron: '0 0 2 * * * 2030' }, 'must have five fields'],
  [{ cron: '61 2 * * *' }, 'cannot be read'],
  [{ cron: '0 0 30 2 *' }, 'never fires'],
  [{ timeZone: 'Europe/Berlim' }, '"Europe/Berlim" is not a known time zone'],
  [{ timeZone: '+01:00' }, 'is not a known time zone'],
  [{ timezone: 'Europe/Berlin' }, 'is spelt timeZone'],
  [{ missed: 'none' }, 'missed: must be one of'],
  [{ input: { days: 'one' } }, 'input.days:'],
])('defineSchedule refuses %j', (fault, message) => {
  const define = () => defineSchedule({ ...sound, ...fault } as never);
  expect(define).toThrow('The schedule nightly is not valid.');
  expect(define).toThrow(message);
});

test('defineApp refuses a schedule that does not fit the app', () => {
  const schedules = [defineSchedule(sound)];
  const app = { name: 'shop', commands: [command], schedules };
  expect(() => defineApp({ ...app, commands: [] })).toThrow(/nightly .* no command named renew/);
  expect(() => defineApp({ ...app, requireScope: true })).toThrow(/nightly .* scope: is required/);
  expect(() => defineApp({ ...app, schedules: [...schedules, ...schedules] })).toThrow('two schedules named nightly');
});
