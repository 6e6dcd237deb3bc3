export type { ConnectOptions } from './adapters.js';
export type {
  Admin,
  EventRecord,
  Findings,
  History,
  HistoryEntry,
  ListedRequest,
  ListFilter,
  Page,
  QuarantineEntry,
  Resolution,
  ResolveOptions,
  SinkState,
  StepRecord,
} from './app/admin.js';
export { type App, type AppOptions, defineApp } from './app/app.js';
export type { Check } from './app/checks.js';
export type { HandlerCommand } from './app/command.js';
export { defineCommand, type HandlerContext, type TransactionContext } from './app/command.js';
export type { Database, Register, Transaction } from './app/database.js';
export type { Command, InputOf, ResultOf, RetryPolicy } from './app/definition.js';
export type { Example } from './app/examples.js';
export type { Guard, GuardContext, GuardOptions, Token } from './app/guard.js';
export { type ApplyResult, defineMachine, type Machine } from './app/machine.js';
export type {
  ExecuteOptions,
  Health,
  LookupOptions,
  Once,
  ServeAdminOptions,
  ServeOptions,
  Server,
  SubmitOptions,
  Worker,
  WorkOptions,
} from './app/once.js';
export { defer, inDoubt, isRejection, notSent, type Rejection, reject } from './app/outcomes.js';
export type { Overview, Purged, Waiting } from './app/overview.js';
export type { Authenticate, Caller, Routes } from './app/serving.js';
export { bullmqSink, type Emit, kafkaSink, type Sink, type WireEvent, webhookSink } from './app/sinks.js';
export { bullmqSource, type Decode, kafkaSource, type Source, type SourceMessage } from './app/sources.js';
export type { TransitionCommand } from './app/transition.js';
export { defineTransition } from './app/transition.js';
export {
  type CallOptions,
  defineWorkflow,
  type Finding,
  type ReconcileContext,
  type SendContext,
  type Steps,
  type WorkflowCommand,
  type WorkflowContext,
} from './app/workflow.js';
export { connect } from './connect.js';
export type { Envelope } from './request/envelope.js';
export { OncewardError, type RefusalCode, SetupError } from './request/errors.js';
export { childId } from './request/identity.js';
export type { Json, Stored } from './request/json.js';
export type { Logger } from './request/log.js';
export type { Receipt, RequestRecord, Status } from './request/record.js';
export type { KafkaClient, KafkaOptions } from './transport/kafka/client.js';
