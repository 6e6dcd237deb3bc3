import type { Reporter, TestModule } from 'vitest/node';

/** Ends the run with the reasons for any skips, and one plain line of counts. */
export class Summary implements Reporter {
  onTestRunEnd(modules: readonly TestModule[], unhandledErrors: readonly unknown[]): void {
    const results = modules.flatMap((module) => [...module.children.allTests()].map((test) => test.result()));
    const suites = modules.flatMap((module) => [module, ...module.children.allSuites()]);
    const count = (state: string): number => results.filter((result) => result.state === state).length;
    const failed =
      count('failed') + suites.filter((suite) => suite.errors().length > 0).length + unhandledErrors.length;
    const skipped = count('skipped') + count('pending');

    const reasons = new Set(results.flatMap((result) => (result.state === 'skipped' && result.note) || []));
    for (const reason of reasons) console.log(`SKIPPED: ${reason}`);
    if (skipped > 0 && process.env.CI === 'true') {
      console.log('With CI=true, a skipped test fails the run.');
      process.exitCode = 1;
    }
    console.log(`${count('passed')} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ''}`);
  }
}
