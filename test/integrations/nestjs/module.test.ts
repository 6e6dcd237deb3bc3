import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import { Controller, Global, Inject, Injectable, Module, Post, Scope } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { defineCommand } from 'onceward';
import { Idempotent, InjectOnce, ONCE, OnceCommands, OncewardModule, openInKit } from 'onceward/nestjs';
import pg from 'pg';
import { z } from 'zod';
import { expect, freePort, test, until } from '../../support/index.js';
import { OrderCommands, OrdersModule, Prices, TABLES } from './shop.js';
import { listen, optionsFor, PLATFORMS, startContext } from './start.js';

const ping = () => defineCommand({ name: 'ping', input: z.null(), handle() {} });

test.for(PLATFORMS)(
  'on %s, a controller submits a provider’s command, and refusals keep their status',
  async (platform, { world }) => {
    await world.sql(TABLES);
    const { post } = await listen(world, platform, {
      imports: [OncewardModule.forRoot(optionsFor(world)), OrdersModule],
    });
    const answers = await Promise.all([1, 2, 3].map(() => post('/orders', 'k', { sku: 'tea' })));
    expect(answers.map(({ text }) => text)).toEqual(Array(3).fill('{"price":5}'));
    expect(await world.count('effects')).toBe(1);

    const refusal = async (...args) => {
      const { status, text, headers } = await post(...args);
      expect(headers['content-type']).toContain('application/problem+json');
      const { code, error } = JSON.parse(text);
      return [status, error?.code ?? code];
    };
    expect(await refusal('/orders', 'k', { sku: 'rum' })).toEqual([422, 'IDEMPOTENCY_KEY_REUSED']);
    expect(await refusal('/orders', 'l', { sku: 1 })).toEqual([400, 'INVALID_INPUT']);
    expect(await refusal('/orders/quote', 'm', { sku: 'gone' })).toEqual([422, 'SOLD_OUT']);
  },
);

test('forRootAsync injects, and a process may serve the admin port and leave the work to another', async ({
  world,
}) => {
  await world.sql(`${TABLES}; insert into parcels values ('p', 'new')`);
  const port = await freePort();
  @Module({ providers: [{ provide: 'port', useValue: port }], exports: ['port'] })
  class Settings {}
  const root = OncewardModule.forRootAsync({
    imports: [Settings],
    inject: ['port'],
    useFactory: async (port) => optionsFor(world, { worker: false, admin: { port } }),
  });
  const web = await startContext(world, { imports: [root, OrdersModule] });
  const submit = (waitMs) => web.get(ONCE).submit(web.get(OrderCommands).ship, { id: 'p' }, { requestId: 'r', waitMs });
  expect(await submit(100)).toMatchObject({ status: 'queued' });
  expect(await world.count('onceward.workers')).toBe(0);
  expect(await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).toContain('onceward_');

  await startContext(world, { imports: [OncewardModule.forRoot(optionsFor(world)), OrdersModule] });
  expect(await submit(20_000)).toMatchObject({ result: { postage: 5 } });
  expect(await world.sql('select status, version from parcels')).toEqual([{ status: 'shipped', version: 1 }]);
  await web.close();
  await expect(fetch(`http://127.0.0.1:${port}/metrics`)).rejects.toThrow();
});

test('the worker runs only while every provider works, and Once works in every hook', async ({ world }) => {
  const events = [];

  @Injectable()
  class Database {
    pool = new pg.Pool({ connectionString: world.databaseUrl });
    constructor(@InjectOnce() readonly once) {}
    async onModuleInit() {
      await this.once.submit('slow', null, { requestId: 'r' });
    }
    async onModuleDestroy() {
      events.push('database closed');
      await this.pool.end();
    }
    async onApplicationShutdown() {
      events.push((await this.once.lookup('r')).status);
    }
  }
  @Global()
  @Module({ providers: [Database], exports: [Database] })
  class DatabaseModule {}

  @OnceCommands()
  class Commands {
    constructor(readonly database: Database) {}
    async onApplicationBootstrap() {
      events.push(`${await world.count('onceward.workers')} workers at bootstrap`);
    }
    onModuleDestroy() {
      events.push('root destroyed');
    }
    slow = defineCommand({
      name: 'slow',
      input: z.null(),
      handle: async () => {
        events.push('running');
        await this.database.pool.query('select pg_advisory_xact_lock(1)');
        await this.database.pool.query('select 1');
        events.push('handled');
      },
    });
  }

  const holder = await world.session();
  await holder.query('select pg_advisory_lock(1)');
  const imports = [DatabaseModule, OncewardModule.forRoot(optionsFor(world))];
  const nest = await startContext(world, { imports, providers: [Commands] });
  await until(() => events.includes('running'));
  const closed = nest.close();
  await holder.query('select pg_advisory_unlock(1)');
  await closed;
  expect(events.join(', ')).toBe(
    '0 workers at bootstrap, running, handled, root destroyed, database closed, succeeded',
  );
  await expect(nest.get(ONCE).lookup('r')).rejects.toMatchObject({ code: 'UNAVAILABLE' });
});

test('beside @nestjs/bullmq on one Redis, a processor submits a command', async ({ world }) => {
  await world.sql(TABLES);
  @Processor('imports')
  class Importer extends WorkerHost {
    constructor(
      @InjectOnce() readonly once,
      @Inject(OrderCommands) readonly commands,
    ) {
      super();
    }
    process({ data }) {
      return this.once.submit(this.commands.place, data, { requestId: data.sku, waitMs: 20_000 });
    }
  }
  const options = optionsFor(world);
  const nest = await startContext(world, {
    imports: [
      BullModule.forRoot({ connection: { url: world.redisUrl } }),
      BullModule.registerQueue({ name: 'imports' }),
      OncewardModule.forRoot({ ...options, connect: { ...options.connect, redis: world.redisUrl } }),
      OrdersModule,
    ],
    providers: [Importer],
  });
  const queue = nest.get(getQueueToken('imports'));
  await queue.addBulk(['tea', 'tea', 'rum'].map((sku) => ({ name: 'import', data: { sku } })));
  await until(async () => (await queue.getCompletedCount()) === 3);
  expect(await world.sql('select what from effects order by 1')).toEqual([{ what: 'rum' }, { what: 'tea' }]);
});

test('each mistake is refused at the start, with its remedy', async ({ world }) => {
  const root = (more) => OncewardModule.forRoot(optionsFor(world, { worker: false, ...more }));
  const refused = (metadata, message) => expect(startContext(world, metadata)).rejects.toThrow(message);
  const withProviders = (...providers) => ({ imports: [root()], providers });

  await refused({ imports: [root({ migrate: false, worker: true })] }, /migrate/);
  await refused({ providers: [Prices] }, /import OncewardModule.forRoot\(\) in the root module/);
  @Controller()
  class Routes {
    @Post()
    @Idempotent({ scope: false })
    route() {}
  }
  await refused({ controllers: [Routes] }, /import OncewardModule.forRoot\(\) in the root module/);
  await refused({ imports: [root(), root()] }, /imported twice/);
  await refused({ imports: [OncewardModule.forRoot({ name: 'shop' })] }, /under app/);
  await refused({ imports: [root({ database: 'x' })] }, /no option database.*under connect/);
  await refused({ imports: [root({ worker: 'false' })] }, /true or false/);

  @OnceCommands()
  class First {
    ping = ping();
  }
  @OnceCommands()
  class Second {
    again = ping();
  }
  await refused(withProviders(First, Second), /named ping: First.ping in \w+, and Second.again in \w+. Rename/);
  await startContext(world, withProviders(First, { provide: 'alias', useExisting: First }));

  @OnceCommands()
  @Injectable({ scope: Scope.REQUEST })
  class Scoped {
    ping = ping();
  }
  @OnceCommands()
  class Indirect {
    constructor(@Inject(REQUEST) readonly request) {}
    ping = ping();
  }
  await refused(withProviders(Scoped), /Scoped has commands.*Use the default scope/);
  await refused(withProviders(Indirect), /Indirect has commands.*Use the default scope/);

  @OnceCommands()
  class Empty {}
  await refused(withProviders(Empty), /none of its properties is a command/);
  await refused(
    withProviders({ provide: 'early', inject: [ONCE], useFactory: (once) => once.health() }),
    /onModuleInit or later/,
  );

  @Injectable()
  class Job {
    @Idempotent({ scope: false })
    process() {}
  }
  await refused(withProviders(Job), /Job is not a controller.*once.guard/);
  expect(() => Idempotent({})).toThrow(/needs a scope/);

  class Unmarked {
    ping = ping();
  }
  const nest = await startContext(world, withProviders(Unmarked));
  const submitted = nest.get(ONCE).submit(nest.get(Unmarked).ping, null, { requestId: 'r' });
  await expect(submitted).rejects.toThrow(/ping.*@OnceCommands/);
  await expect(openInKit(nest, {})).rejects.toThrow(/before init/);
});
