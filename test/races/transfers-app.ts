import { release, transfer, transition } from './app.js';

export default release(transfer, transition);
