import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { onPath, ROOT } from '../programs.js';

const POM = join(ROOT, 'test/support/kafka/pom.xml');
const VERSION = /<kafka.version>(.*?)</.exec(readFileSync(POM, 'utf8'))?.[1];
const FOLDER = join(ROOT, '.tools', `kafka-${VERSION}`);

/** The broker, and Kafka's own Java client. */
export const KAFKA_CLASSPATH = join(FOLDER, '*');

/** What to tell someone who cannot run the broker, or `undefined` if all is there. */
export function lackingKafka(): string | undefined {
  if (existsSync(FOLDER) && onPath('java') && onPath('openssl')) return undefined;
  return 'Kafka is missing. It needs Java 17 or later: run "sudo apt-get install default-jdk-headless maven openssl".';
}

/** Fetches Apache Kafka from its makers' Maven artifacts, if Maven is there. */
export function installKafka(): void {
  if (existsSync(FOLDER) || !onPath('mvn')) return;
  console.error(`Fetching Apache Kafka ${VERSION} with Maven into ${FOLDER}`);
  mkdirSync(join(ROOT, '.tools'), { recursive: true });
  // Renamed when whole, so that an interrupted fetch is not taken for a broker.
  const partial = mkdtempSync(`${FOLDER}-partial-`);
  const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies';
  const args = ['-B', '-q', '-f', POM, goal, `-DoutputDirectory=${partial}`];
  const { status } = spawnSync('mvn', args, { stdio: ['ignore', 'inherit', 'inherit'], timeout: 600_000 });
  if (status !== 0) console.error('Maven could not fetch Kafka.');
  else if (!existsSync(FOLDER)) renameSync(partial, FOLDER);
  rmSync(partial, { recursive: true, force: true });
}
