import { execFileSync } from 'node:child_process';
import { describe, expect, ROOT, test } from '../support/index.js';

describe.for([
  ['module', 'await import', 'esm'],
  ['commonjs', 'require', 'cjs'],
])('as %s', ([format, load, build]) => {
  /** The debugger hears of every script, whichever loader brought it. */
  function loading(...subpaths) {
    const script = `const session = new (process.getBuiltinModule('inspector').Session)();
      const urls = [];
      session.connect();
      session.on('Debugger.scriptParsed', ({ params }) => urls.push(params.url));
      const names = [];
      for (const name of ${JSON.stringify(subpaths)}) names.push(...Object.keys(${load}('onceward/' + name)));
      session.post('Debugger.enable');
      console.log(JSON.stringify({ names: [...new Set(names)].sort(), urls }));`;
    return JSON.parse(String(execFileSync(process.execPath, [`--input-type=${format}`, '-e', script], { cwd: ROOT })));
  }

  test('the middleware and the wrapper load no other package and none of the pipeline', () => {
    const { names, urls } = loading('express', 'fastify', 'hono', 'bullmq');
    expect(names).toEqual(['guardProcessor', 'idempotency', 'idempotencyErrors', 'transactionalProcessor']);
    expect(urls).toContainEqual(expect.stringContaining(`dist/${build}/integrations/middleware/core.js`));
    expect(urls.filter((url) => /node_modules|dist\/\w+\/(pipeline|postgres|redis)/.test(url))).toEqual([]);
  });

  test('the client loads no other package and no server code', () => {
    const { names, urls } = loading('client');
    expect(names).toEqual(['ClientError', 'createClient']);
    expect(urls).toContainEqual(expect.stringContaining(`dist/${build}/client/retrying-http.js`));
    expect(urls.filter((url) => /node_modules|dist\/\w+\/(?!client|flow|request)/.test(url))).toEqual([]);
  });

  test('the NestJS module loads no platform of Nest, no broker and no testing kit', () => {
    const { names, urls } = loading('nestjs');
    expect(names.join(' ')).toBe(
      'Idempotent InjectOnce ONCE OnceCommands OncewardExceptionFilter OncewardModule appOf openInKit transactionOf',
    );
    expect(urls).toContainEqual(expect.stringContaining('node_modules/@nestjs/core'));
    const unwanted = /node_modules\/(@nestjs\/(?!core|common)|express|fastify|bullmq|ioredis|kafka)|dist\/\w+\/testing/;
    expect(urls.filter((url) => unwanted.test(url))).toEqual([]);
  });

  test('the testing kit loads no broker, web server or test runner', () => {
    const { names, urls } = loading('testing');
    expect(names).toEqual(['CrashTestError', 'crashTest', 'startKit']);
    expect(urls).toContainEqual(expect.stringContaining('node_modules/drizzle-orm'));
    expect(urls.filter((url) => /node_modules\/@?(bullmq|ioredis|kafka|fastify|vitest)/.test(url))).toEqual([]);
  });
});
