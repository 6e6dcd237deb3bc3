export interface Servers {
  databaseUrl: string;
  redisUrl: string;
  kafkaBroker?: string;
}

/** What a trial is given: a database and a Redis of its own. */
export interface Stage extends Servers {
  /** Multiplies every duration and size. */
  scale: number;
  /** The database, through a link that adds a millisecond to each round trip. */
  distantUrl?: string;
}

/** Measurements by their headings. */
export type Figures = Record<string, number>;

/** One measurement of one contestant. Suites that list the same object share its runs. */
export interface Trial {
  /** Runs in a process of its own, and throws if the work was not done correctly. */
  run(stage: Stage): Promise<Figures>;
  needs?: 'kafka' | 'seeded' | 'distance';
  /** It runs once, unless `--rounds` is given. */
  long?: boolean;
}

export type Reading = [contestant: string, figure: string];

/** A bound on a figure, or on its ratio to another. Without `atLeast` or `atMost` the value is only shown. */
export interface Target {
  of: Reading;
  over?: Reading;
  atLeast?: number;
  atMost?: number;
}

export interface Suite {
  name: string;
  contestants: Record<string, Trial>;
  /** The figures to show. Default: all. */
  figures?: string[];
  targets?: Target[];
}

export const RATE = 'Commands/s';

export function rateRatio(contestant: string, rival: string, atLeast?: number): Target {
  return { of: [contestant, RATE], over: [rival, RATE], atLeast };
}
