import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** The files that take longest, longest first. */
const SLOW = [
  'deployments/example-install',
  'adapters/kafka/three-routes',
  'races/three-routes',
  'chaos/campaign',
  'adapters/kafka/groups',
  'accept/transports',
  'compat/side-by-side/side-by-side',
  'races/takeover',
  'workers/payments/crash-kit',
  'cli/cli',
  'accept/overload',
  'workers/payments/sandbox',
  'races/crashes',
  'races/outages',
  'cli/start',
  'compat/embedded',
];

/** Starts the slow files first, so that none runs alone at the end. A fresh checkout has no timings to go by. */
export class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => {
      const index = SLOW.findIndex((name) => moduleId.includes(`/test/${name}.`));
      return index < 0 ? SLOW.length : index;
    };
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}
