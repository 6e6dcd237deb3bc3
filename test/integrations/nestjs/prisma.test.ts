import { Body, ConflictException, Controller, Inject, Injectable, Post, UseInterceptors } from '@nestjs/common';
import { defineCommand } from 'onceward';
import { Idempotent, ONCE, OnceCommands, OncewardModule } from 'onceward/nestjs';
import { joinPrisma } from 'onceward/prisma';
import { concatMap } from 'rxjs';
import { z } from 'zod';
import { expect, test } from '../../support/index.js';
import { PRISMA_TABLES, prismaClientClass } from '../../support/prisma/client.js';
import { listen, optionsFor, PLATFORMS } from './start.js';

@Injectable()
class Entries {
  constructor(@Inject('prisma') private readonly prisma) {}

  // Prisma sends the query only when its promise is awaited, which the routes below leave to Nest.
  add(what) {
    return this.prisma.entry.create({ data: { id: `${what} ${Math.random()}` } });
  }
}

@Injectable()
class Audit {
  constructor(private readonly entries: Entries) {}

  intercept(context, next) {
    return next.handle().pipe(
      concatMap(async (answer) => {
        if (answer === undefined) return undefined;
        await this.entries.add('audit');
        if (context.switchToHttp().getRequest().body.refuse) throw new ConflictException();
        return answer;
      }),
    );
  }
}

@OnceCommands()
class Commands {
  constructor(private readonly entries: Entries) {}

  readonly add = defineCommand({
    name: 'add',
    input: z.null(),
    retry: { baseMs: 0 },
    handle: async ({ attempt }) => {
      await this.entries.add('command');
      if (attempt === 1) throw new Error('Try again.');
    },
  });
}

@Controller()
@UseInterceptors(Audit)
class Routes {
  constructor(private readonly entries: Entries) {}

  @Post()
  @Idempotent({ scope: false, transaction: true, waitMs: 20_000 })
  add(@Body() { refuse }) {
    return this.entries.add(refuse ? 'refused' : 'route');
  }
}

test.for(PLATFORMS)(
  'on %s, what a service writes through a joined Prisma client commits once',
  async (platform, { world }) => {
    await world.sql(PRISMA_TABLES);
    const PrismaClient = prismaClientClass();
    const prisma = {
      provide: 'prisma',
      useFactory: () => joinPrisma(world.pool, (adapter) => new PrismaClient({ adapter })),
    };
    const { nest, post } = await listen(world, platform, {
      imports: [OncewardModule.forRoot(optionsFor(world))],
      controllers: [Routes],
      providers: [prisma, Entries, Commands],
    });
    // Each key is sent twice at once, and the requests of every second key are refused after their writes.
    const keys = Array.from({ length: 24 }, (_, index) => index >> 1);
    const answers = await Promise.all(keys.map((key) => post('/', `k${key}`, { refuse: key % 2 === 1 })));
    expect(answers.map(({ status }) => status)).toEqual(keys.map((key) => (key % 2 === 1 ? 409 : 201)));
    await nest.get(ONCE).submit(nest.get(Commands).add, null, { requestId: 'r', waitMs: 20_000 });
    expect(
      await world.sql("select split_part(id, ' ', 1) as what, count(*)::int from entries group by 1 order by 1"),
    ).toEqual([
      { what: 'audit', count: 6 },
      { what: 'command', count: 1 },
      { what: 'route', count: 6 },
    ]);
  },
);
