import { sql } from 'drizzle-orm';
import fc from 'fast-check';
import { reject } from 'onceward';
import pg from 'pg';
import { EMBEDDED } from '../../support/embedded.js';
import { describe, expect, test } from '../../support/index.js';
import { BOOK, openPlace, PLACES } from './careless.js';

const ENDING_TEXTS = [
  `${BOOK}; commit`,
  `-- a file\nbegin;\n${BOOK};\ncommit;\n`,
  `${BOOK}; /* x */ rollback`,
  `/* a /* nested */ comment */ ROLLBACK AND CHAIN; ${BOOK}`,
  `${BOOK}; prepare transaction 'mine'`,
  `${BOOK};END`,
];

/** Goes round the client's own checks, as a library that unwraps a client would. */
const unchecked = (client) => Object.getPrototypeOf(client);

describe.each(PLACES)('in a %s', (place) => {
  test('a text that would end the transaction leaves nothing, whatever the code does next', async ({ world }) => {
    let [text, ending] = ['', ''];
    const { run, effects, errors } = await openPlace(world, place, async ({ client, attempt }) => {
      const answer = client.query(text);
      await (ending === 'swallow' ? answer.catch(() => undefined) : answer);
      if (ending === 'reject') throw reject('NO', 'No.');
      if (attempt < 3) throw new Error('Not yet.');
    });
    for (text of ENDING_TEXTS) {
      for (ending of ['return', 'reject', 'swallow']) {
        const requestId = `${ENDING_TEXTS.indexOf(text)}-${ending}`;
        expect((await run(requestId))?.final, requestId).toBe(false);
        expect(await errors(requestId)).toContain('Onceward begins and ends this transaction');
      }
    }
    expect(await effects()).toEqual([]);
  });

  test('Postgres itself refuses a commit that gets round the client', async ({ world }) => {
    let runs = 0;
    const { run, effects, errors } = await openPlace(world, place, async ({ client }) => {
      runs++;
      await unchecked(client)
        .query(`${BOOK}; commit`)
        .catch(() => undefined);
      await client.query('select 1');
    });
    expect(await run()).toMatchObject({ status: 'parked' });
    expect(await errors()).toContain("ended Onceward's transaction");
    expect([runs, await effects()]).toEqual([1, []]);
  });

  test.for(['rollback', 'rollback; begin'])(
    'a %s that gets round the client parks it, with no retry',
    async (text, { world }) => {
      let runs = 0;
      const { run, errors } = await openPlace(world, place, async ({ client }) => {
        runs++;
        await client.query(BOOK);
        await unchecked(client).query(text);
      });
      expect(await run()).toMatchObject({ status: 'parked' });
      expect(await errors()).toContain("ended Onceward's transaction");
      expect(runs).toBe(1);
    },
  );
});

test.for([{}, { redis: null, database: EMBEDDED }])(
  'SQL that only mentions a commit works, with %j',
  async (options, { world }) => {
    const texts = [
      `select 'a; commit' /* ; commit */ as "; commit" -- ; commit`,
      `do $body$ begin perform $$; commit$$; end $body$`,
      `select E'\\'; commit', 'a\\', '; commit'`,
      `create function pg_temp.one() returns int begin atomic select case when true then 1 end; end`,
      `savepoint "end"; ${BOOK}; rollback work to savepoint "end"; release "end"`,
      'close all',
      BOOK,
    ];
    const { run, effects } = await openPlace(
      world,
      'handler',
      async ({ client }) => {
        for (const text of texts) await client.query(text);
      },
      options,
    );
    expect(await run()).toMatchObject({ status: 'succeeded', attempts: 1 });
    expect(await effects()).toEqual(['r']);
  },
);

test('whatever text a handler sends, it succeeds with one effect or has none', async ({ world }) => {
  const control = fc.constantFrom(
    'commit',
    'END',
    'rollback',
    'abort',
    'begin',
    'commit and chain',
    'Rollback Work',
    'start transaction',
  );
  const noise = fc
    .array(fc.oneof(control, fc.constantFrom(';', ' ', "'", '"', '\\', '$$', '$q$', '--', '/*', '*/', '\n', 'e')))
    .map((parts) => parts.join(''));
  const harmless = fc.oneof(
    noise.map((text) => `select '${text.replaceAll("'", "''")}'`),
    noise.map((text) => `select E'${text.replaceAll('\\', '\\\\').replaceAll("'", "\\'")}'`),
    noise.map((text) => `select $tag$${text} $tag$`),
    noise.map((text) => `select 1 as "x${text.replaceAll('"', '""')}"`),
    noise.map((text) => `select 1 -- ${text.replaceAll('\n', ' ')}\n`),
    noise.map((text) => `select /* /* ${text.replaceAll(/[*/]/g, '')} */ ; commit */ 1`),
    fc.constantFrom('savepoint s; rollback to s', `do $$ begin perform 'commit'; end $$`, ''),
  );
  const risky = fc.oneof(
    fc.tuple(fc.constantFrom('', '/* x */', '-- x\n', '\n\t'), control).map((parts) => parts.join('')),
    noise,
    fc.constantFrom(
      `set local standard_conforming_strings = off`,
      `select 'a\\''; rollback; select '\\''`,
      'do $$ begin commit; end $$',
    ),
  );
  const piece = fc.oneof(
    { arbitrary: harmless.map((text) => ({ text, harmless: true })), weight: 4 },
    risky.map((text) => ({ text, harmless: false })),
  );
  const pieces = fc.array(fc.tuple(piece, fc.boolean()), { maxLength: 4 });

  let texts: string[] = [];
  let failures = 0;
  const { run } = await openPlace(world, 'handler', async ({ client, attempt }) => {
    for (const text of texts) await client.query(text);
    if (attempt <= failures) throw new Error('Not yet.');
  });
  const seen = { succeeded: 0, parked: 0 };
  let number = 0;
  const property = fc.asyncProperty(pieces, pieces, fc.nat(1), async (before, after, failing) => {
    const requestId = `r${number++}`;
    // The effect has a text of its own, or follows harmless statements, so that no open quote can swallow it.
    const joins = before.every(([{ harmless }]) => harmless);
    texts = [''];
    for (const [{ text }, startsText] of before) startsText ? texts.push(text) : texts.push(`${texts.pop()};${text}`);
    texts.push(`${joins ? texts.pop() : ''};${BOOK.replace(`'r'`, `'${requestId}'`)}`);
    for (const [{ text }, startsText] of after) startsText ? texts.push(text) : texts.push(`${texts.pop()};${text}`);
    failures = failing;

    const { status } = await run(requestId);
    seen[status]++;
    expect(await world.count('ledger where request_id = $1', [requestId])).toBe(status === 'succeeded' ? 1 : 0);
    if ([...before, ...after].every(([{ harmless }]) => harmless)) expect(status).toBe('succeeded');
  });
  await fc.assert(property, { seed: 14, numRuns: 250 });
  expect(Math.min(seen.succeeded, seen.parked)).toBeGreaterThan(50);
});

test('once.db cannot leave a transaction or a setting on the pool', async ({ world }) => {
  const database = new pg.Pool({ connectionString: world.databaseUrl, max: 1 });
  world.onClose(() => database.end());
  const { once, effects } = await openPlace(world, 'guard', () => undefined, { database });
  await expect(once.db.execute(sql.raw(`begin; ${BOOK}`))).rejects.toMatchObject({
    cause: { message: expect.stringContaining('db.transaction') },
  });
  await expect(once.db.execute(sql.raw(`begin; ${BOOK}; select 1 / 0; commit`))).rejects.toThrow();
  await once.db.execute(sql.raw(`set search_path = nowhere`));
  await once.db.transaction((tx) => tx.execute(sql.raw(`set search_path = nowhere`)));
  await once.db.execute(sql.raw(`begin; ${BOOK}; commit`));
  expect(await effects()).toEqual(['r']);
});
