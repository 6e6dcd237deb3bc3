import { temporaryFolder } from '../../support/leftovers.js';

/** A global set-up, which gives the run's test files one folder in which to share a tarball. */
export default function setup(project) {
  const folder = temporaryFolder('pack');
  project.provide('packFolder', folder.path);
  return folder.remove;
}
