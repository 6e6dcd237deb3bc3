import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, ROOT, test } from './support/index.js';

test("the README's example prints what it says", () => {
  const input = /```ts\n(.*?)```/s.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'))?.[1];
  const output = execFileSync(process.execPath, ['--input-type=module'], {
    input,
    cwd: ROOT,
    env: {},
    timeout: 80_000,
  });
  expect(String(output)).toBe('Hello, Ada false\nHello, Ada true\n');
});

test('every link between the pages leads to a file and a heading', () => {
  const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)];
  const anchors = (path: string) =>
    [...readFileSync(path, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages
    .filter((page) => page.endsWith('.md'))
    .flatMap((page) =>
      [...readFileSync(join(ROOT, page), 'utf8').matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)]
        .filter(([, file, anchor]) => {
          const target = file ? join(ROOT, dirname(page), file) : join(ROOT, page);
          return !existsSync(target) || (anchor && !anchors(target).includes(anchor));
        })
        .map(([link]) => `${page}: ${link}`),
    );
  expect(broken).toEqual([]);
});
