import { type ArgumentsHost, Catch, type ExceptionFilter } from '@nestjs/common';
import { throwError } from 'rxjs';
import { isRejection } from '../../define/outcomes.js';
import { OncewardError } from '../../request/errors.js';
import { refusalOf } from '../middleware/replies.js';
import { platformOf } from './platforms.js';

/** Nest picks a filter with `instanceof`, and a rejection is known by its brand. */
// biome-ignore lint/complexity/noStaticOnlyClass: `Catch` takes classes.
class AnyRejection {
  static [Symbol.hasInstance](value: unknown): boolean {
    return isRejection(value);
  }
}

/** Answers an `OncewardError` or a rejection as Onceward's HTTP API does: with its status and a problem document. */
export class OncewardExceptionFilter implements ExceptionFilter {
  catch(thrown: unknown, host: ArgumentsHost): unknown {
    if (host.getType() === 'rpc') return throwError(() => thrown);
    const reply = refusalOf(thrown);
    if (!reply || host.getType() !== 'http') throw thrown;
    const response = host.switchToHttp().getResponse<object>();
    const platform = platformOf(response);
    const written = platform.nodeResponse(response);
    if (!written.headersSent) platform.send(response, reply);
    // Half an answer must not look whole to the caller.
    else if (!written.writableEnded) written.destroy();
    return undefined;
  }
}
Catch(OncewardError, AnyRejection)(OncewardExceptionFilter);
