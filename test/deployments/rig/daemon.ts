import type { Child } from '../../support/child.js';
import type { Folder } from '../../support/leftovers.js';
import { Server } from '../../support/server.js';
import type { World } from '../../support/world.js';

/** Any server on a loopback port, which ends with its world. */
export class Daemon extends Server {
  protected readonly stopSignal = 'SIGINT';
  process!: Child;

  private constructor(
    folder: Folder,
    protected readonly readyLine: RegExp,
    private readonly launch: (port: number) => Child,
  ) {
    super(folder);
  }

  static async start(world: World, folder: Folder, readyLine: RegExp, launch: (port: number) => Child) {
    const daemon = await new Daemon(folder, readyLine, launch).open();
    world.onClose(() => daemon.close());
    return daemon;
  }

  protected spawn(): Child {
    this.process = this.launch(this.port);
    return this.process;
  }
}
