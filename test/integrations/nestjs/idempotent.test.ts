import { Readable } from 'node:stream';
import {
  Body,
  Catch,
  ConflictException,
  Controller,
  Get,
  Header,
  HttpCode,
  Injectable,
  ParseIntPipe,
  Post,
  Redirect,
  Req,
  Res,
  StreamableFile,
  UseFilters,
  UseGuards,
} from '@nestjs/common';
import { APP_FILTER, APP_INTERCEPTOR, ExternalContextCreator } from '@nestjs/core';
import { inDoubt, reject } from 'onceward';
import { Idempotent, ONCE, OncewardExceptionFilter, OncewardModule, transactionOf } from 'onceward/nestjs';
import { finalize, map } from 'rxjs';
import { describe, expect, test, until } from '../../support/index.js';
import { EFFECTS, listen, optionsFor, PLATFORMS, startContext } from './start.js';

class SignIn {
  canActivate(context) {
    const request = context.switchToHttp().getRequest();
    request.user = request.headers['x-user'];
    return request.user !== 'stranger';
  }
}

class OutOfTea extends Error {}

@Catch(OutOfTea)
class Apologise {
  catch(_thrown, host) {
    host.switchToHttp().getResponse().status(418).send({ sorry: Math.random() });
  }
}

async function start(world, platform, transaction) {
  await world.sql(EFFECTS);
  const seen = { runs: 0, open: 0 };
  const errors = [];
  const write = async (request) => {
    seen.runs++;
    await (transaction ? transactionOf(request).client : world.pool).query("insert into effects values ('x')");
    return Math.random();
  };

  @Injectable()
  class Envelope {
    intercept(_context, next) {
      seen.open++;
      return next.handle().pipe(
        map((data) => (data instanceof StreamableFile || data?.url ? data : { data })),
        finalize(() => seen.open--),
      );
    }
  }

  const options = { scope: (request) => request.user, transaction, replayHeaders: ['x-made'] };
  @Controller()
  @UseGuards(SignIn)
  @Idempotent(options)
  class Routes {
    @Post('plain')
    @HttpCode(202)
    @Header('x-fixed', 'yes')
    plain(@Req() request) {
      return write(request);
    }
    @Post('res')
    async res(@Req() request, @Res() response) {
      const made = await write(request);
      setImmediate(() => response.status(200).header('x-made', `${made}`).send(`made ${made}`));
    }
    @Post('passthrough')
    async passthrough(@Req() request, @Res({ passthrough: true }) response) {
      response.status(200).header('x-made', `${await write(request)}`);
    }
    @Post('file')
    async file(@Req() request) {
      return new StreamableFile(Readable.from(['a', `${await write(request)}`]), { type: 'text/csv' });
    }
    @Post('redirect')
    @Redirect('/', 303)
    async redirect(@Req() request) {
      return { url: `/made/${await write(request)}` };
    }
    @Post('empty')
    @HttpCode(204)
    async empty(@Req() request) {
      await write(request);
    }
    @Post('piped')
    piped(@Req() request, @Body('n', ParseIntPipe) _n) {
      return write(request);
    }
    @Post('conflict')
    async conflict(@Req() request) {
      throw new ConflictException(`taken ${await write(request)}`);
    }
    @Post('filtered')
    @UseFilters(Apologise)
    async filtered(@Req() request) {
      await write(request);
      throw new OutOfTea();
    }
    @Post('rejected')
    async rejected(@Req() request) {
      throw reject('NO', `no ${await write(request)}`);
    }
    @Post('broken')
    async broken(@Req() request) {
      await write(request);
      throw new Error('secret');
    }
    @Post('doubt')
    async doubt(@Req() request) {
      await write(request);
      throw inDoubt(new Error('lost'));
    }
    @Post('slow')
    @Idempotent({ ...options, waitMs: 20_000 })
    async slow(@Req() request) {
      const made = await write(request);
      await world.sql('select pg_advisory_xact_lock(1)');
      return made;
    }
    @Get('read')
    read() {
      return 'read';
    }
  }

  const started = await listen(
    world,
    platform,
    {
      imports: [OncewardModule.forRoot(optionsFor(world, { worker: false }))],
      controllers: [Routes],
      providers: [
        { provide: APP_INTERCEPTOR, useClass: Envelope },
        { provide: APP_FILTER, useClass: OncewardExceptionFilter },
      ],
    },
    (nest) => {
      nest.enableCors();
      nest.useLogger({ log() {}, warn() {}, error: (error) => errors.push(String(error)) });
    },
  );
  return { ...started, seen, errors };
}

describe.for(PLATFORMS.flatMap((platform) => [false, true].map((transaction) => ({ platform, transaction }))))(
  'on $platform, with transaction: $transaction',
  ({ platform, transaction }) => {
    test('a retry gets the answer that the first caller got', async ({ world }) => {
      const { nest, post, seen, errors } = await start(world, platform, transaction);
      const cases = [
        ['plain', 202, /^{"data":0\./, { 'x-fixed': 'yes', 'access-control-allow-origin': '*' }],
        ['res', 200, /^made 0\./, { 'x-made': expect.any(String) }],
        ['passthrough', 200, /^{}$/, { 'x-made': expect.any(String) }],
        ['file', 201, /^a0\./, { 'content-type': 'text/csv' }],
        ['redirect', 303, /^/, { location: expect.stringMatching(/^\/made/) }],
        ['empty', 204, /^$/],
        ['piped', 400, /numeric string/],
        ['conflict', 409, /taken 0\./],
        ['filtered', 418, /^{"sorry":0\./],
        ['rejected', 422, /REQUEST_REJECTED/],
      ];
      for (const [route, status, text, headers = {}] of cases) {
        await world.sql('delete from effects');
        seen.runs = 0;
        const [first, retry] = [await post(`/${route}`, route), await post(`/${route}`, route)];
        expect(first, route).toMatchObject({ status, text: expect.stringMatching(text), headers });
        expect(first.headers['idempotent-replayed'], route).toBeUndefined();
        const kept = Object.fromEntries(Object.keys(headers).map((name) => [name, first.headers[name]]));
        expect(retry, route).toMatchObject({ ...first, headers: { ...kept, 'idempotent-replayed': 'true' } });
        expect(retry.headers['content-type'], route).toBe(first.headers['content-type']);
        const runs = route === 'piped' ? 0 : 1;
        expect([seen.runs, await world.count('effects')], route).toEqual([
          runs,
          transaction && status >= 400 ? 0 : runs,
        ]);
      }
      expect(await (await fetch(`${await nest.getUrl()}/read`)).json()).toEqual({ data: 'read' });
      await until(() => seen.open === 0);
      expect(errors).toEqual([]);
    });

    test('guards come first, keys belong to users, and failures follow the middleware’s rules', async ({ world }) => {
      const { nest, post, seen } = await start(world, platform, transaction);
      const status = async (...args) => (await post(...args)).status;
      expect(await status('/plain', 'k', {}, { user: 'stranger' })).toBe(403);
      expect(await status('/plain', undefined)).toBe(400);
      expect(await world.count('onceward.keys')).toBe(0);
      expect((await post('/plain', 'k')).text).not.toBe((await post('/plain', 'k', {}, { user: 'bob' })).text);
      expect(await status('/plain', 'k', { other: 1 })).toBe(422);
      expect(seen.runs).toBe(2);

      expect([await status('/broken', 'b'), await status('/broken', 'b'), seen.runs]).toEqual([500, 500, 4]);
      await post('/doubt', 'd');
      expect([await status('/doubt', 'd'), seen.runs]).toEqual([409, 5]);
      expect(await nest.get(ONCE).lookup('d', { scope: 'ann' })).toMatchObject({ status: 'parked' });
      expect(await world.count('effects')).toBe(transaction ? 2 : 5);
      await until(() => seen.open === 0);
    });

    test('the caller hangs up, and duplicates that wait get the one answer', async ({ world }) => {
      const { post, seen } = await start(world, platform, transaction);
      const holder = await world.session();
      await holder.query('select pg_advisory_lock(1)');
      const caller = new AbortController();
      const first = post('/slow', 'k', {}, caller).catch(() => 'hung up');
      await until(() => seen.runs === 1);
      const duplicates = Promise.all([1, 2, 3].map(() => post('/slow', 'k')));
      caller.abort();
      expect(await first).toBe('hung up');
      await until(() => seen.open === 4);
      await holder.query('select pg_advisory_unlock(1)');
      const answers = await duplicates;
      expect(answers.map(({ status }) => status)).toEqual([201, 201, 201]);
      expect(new Set(answers.map(({ text }) => text)).size).toBe(1);
      expect([seen.runs, await world.count('effects')]).toEqual([1, 1]);
      await until(() => seen.open === 0);
    });
  },
);

test('a call that is not over HTTP is refused', async ({ world }) => {
  @Controller()
  class Messages {
    @Idempotent({ scope: false })
    handle() {}
  }
  const nest = await startContext(world, {
    imports: [OncewardModule.forRoot(optionsFor(world))],
    controllers: [Messages],
  });
  const messages = nest.get(Messages);
  // This is how Nest's GraphQL package, among others, puts interceptors around a method.
  const handle = nest.get(ExternalContextCreator).create(messages, messages.handle, 'handle', ...Array(5), 'rpc');
  await expect(handle({})).rejects.toThrow(/called over rpc.*once.guard/);
});
