import type { ServerResponse } from 'node:http';
import {
  applyDecorators,
  type CallHandler,
  type ExecutionContext,
  Inject,
  type NestInterceptor,
  SetMetadata,
  UseInterceptors,
} from '@nestjs/common';
import { MetadataScanner, type ModulesContainer } from '@nestjs/core';
import { catchError, type Observable, of } from 'rxjs';
import type { Once } from '../../define/once.js';
import { SetupError } from '../../request/errors.js';
import { type IdempotencyOptions, toPolicy } from '../middleware/options.js';
import { contextOf, type RouteContext } from '../middleware/route-transaction.js';
import { classesOf } from './commands.js';
import { type Middleware, type Platform, platformOf } from './platforms.js';
import { ONCE } from './tokens.js';

const ROUTE_OPTIONS = 'onceward:idempotent';
const ONLY_HTTP =
  '@Idempotent() protects only the HTTP routes of a controller. Use once.guard, or submit a command, in its place.';

type Options = IdempotencyOptions<object>;

/**
 * Makes a route, or each route of a controller, run once for each `Idempotency-Key`. It runs after the guards, and
 * stores the answer as the caller got it.
 */
export function Idempotent<Request>(options: IdempotencyOptions<Request>): ClassDecorator & MethodDecorator {
  // Wrong options are refused as the class is defined, and not at its first request.
  toPolicy(options);
  return applyDecorators(SetMetadata(ROUTE_OPTIONS, options), UseInterceptors(IdempotentInterceptor));
}

/** Gives a route that runs with `transaction: true` its `tx`, `client`, `emit` and the rest. It throws for any other. */
export function transactionOf(request: object): RouteContext {
  return contextOf(request);
}

/** Nest ignores an interceptor on an ordinary provider, such as a queue's processor, which would run unprotected. */
export function checkIdempotentPlaces(modules: ModulesContainer): void {
  const scanner = new MetadataScanner();
  for (const module of modules.values()) {
    for (const type of [...module.providers.values()].flatMap(classesOf)) {
      const { name, prototype } = type as { name: string; prototype?: Record<string, object> };
      if (!prototype || Reflect.hasMetadata('__controller__', type)) continue;
      const places = [type, ...scanner.getAllMethodNames(prototype).map((method) => prototype[method] as object)];
      if (places.some((place) => Reflect.hasMetadata(ROUTE_OPTIONS, place))) {
        throw new SetupError(`${name} is not a controller. ${ONLY_HTTP}`);
      }
    }
  }
}

/** The requests that have met the interceptor. It runs twice if both a controller and its route are marked. */
const entered = new WeakSet<object>();

class IdempotentInterceptor implements NestInterceptor {
  private readonly middlewares = new Map<Options, Middleware>();

  constructor(private readonly once: Once) {}

  intercept(context: ExecutionContext, route: CallHandler): Observable<unknown> | Promise<Observable<unknown>> {
    if (context.getType() !== 'http') {
      throw new SetupError(`${context.getClass().name} was called over ${context.getType()}. ${ONLY_HTTP}`);
    }
    const request = context.switchToHttp().getRequest<object>();
    const response = context.switchToHttp().getResponse<object>();
    if (entered.has(request)) return route.handle();
    entered.add(request);
    const platform = platformOf(response);
    const middleware = this.middlewareFor(context, platform);

    /** Waits for the middleware to call `next`, or else for the end of the answer that it sends itself. */
    const unlessAnswered = <Value>(step: (next: (value: Value) => void) => void, answered: Value): Promise<Value> =>
      new Promise((resolve) => {
        const stopWaiting = afterAnswer(platform.nodeResponse(response), () => {
          // The outer interceptors must complete, and Nest then answers with whatever they give.
          for (const method of platform.answeringMethods) Reflect.set(response, method, () => response);
          resolve(answered);
        });
        step((value) => {
          stopWaiting();
          resolve(value);
        });
      });
    const showError = async (thrown: unknown): Promise<never> => {
      await unlessAnswered<void>((next) => middleware.sawError(thrown, request, response, next), undefined);
      throw thrown;
    };
    return unlessAnswered<Observable<unknown> | Promise<never>>(
      // Nest runs the route in the asynchronous context from which `handle` is called, and that holds the transaction.
      (next) =>
        middleware.enter(request, response, (error) =>
          next(error ? Promise.reject(error) : route.handle().pipe(catchError(showError))),
        ),
      of(undefined),
    ) as Promise<Observable<unknown>>;
  }

  private middlewareFor(context: ExecutionContext, platform: Platform): Middleware {
    const options: Options =
      Reflect.getMetadata(ROUTE_OPTIONS, context.getHandler()) ??
      Reflect.getMetadata(ROUTE_OPTIONS, context.getClass());
    const middleware = this.middlewares.get(options) ?? platform.middleware(this.once, options);
    this.middlewares.set(options, middleware);
    return middleware;
  }
}
Inject(ONCE)(IdempotentInterceptor, undefined, 0);

/**
 * Calls `then` once an answer has been sent, or written for a caller who has gone. It returns the function that cancels
 * this. A hang-up alone does not count, since the route may still be about to run, and its answer must be recorded.
 */
function afterAnswer(response: ServerResponse, then: () => void): () => void {
  let waiting = true;
  const check = (): void => {
    const over = response.writableFinished || (response.destroyed && response.writableEnded);
    if (over) answered();
  };
  const answered = (): void => {
    if (waiting) then();
  };
  const { end } = response;
  response.end = ((...args: Parameters<typeof end>) => {
    if (waiting) setImmediate(check);
    return end.apply(response, args);
  }) as typeof end;
  response.on('finish', answered).on('close', check);
  process.nextTick(check);
  return () => {
    waiting = false;
    response.off('finish', answered).off('close', check);
  };
}
