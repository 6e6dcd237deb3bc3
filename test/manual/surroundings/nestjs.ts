import * as common from '@nestjs/common';
import * as core from '@nestjs/core';
import * as testing from '@nestjs/testing';
import * as nestjs from 'onceward/nestjs';
import * as kit from 'onceward/testing';

export const Body = common.Body;
export const Controller = common.Controller;
export const Headers = common.Headers;
export const Post = common.Post;
export const Req = common.Req;
export const UseGuards = common.UseGuards;
export const NestFactory = core.NestFactory;
export const Test = testing.Test;
export const appOf = nestjs.appOf;
export const Idempotent = nestjs.Idempotent;
export const InjectOnce = nestjs.InjectOnce;
export const OnceCommands = nestjs.OnceCommands;
export const openInKit = nestjs.openInKit;
export const startKit = kit.startKit;

export declare const AppModule: common.Type;
export declare const OrdersModule: common.Type;
export declare const AuthGuard: common.Type;
export declare const Mailer: common.Type;
export declare const fakeMailer: object;
export declare const expect: (value: unknown) => { toHaveLength(length: number): void };

export type SignedIn = { user: { tenant: string } };
export declare const SignedIn: unknown;
export type NotesService = { add(note: { text: string }): Promise<{ id: number }> };
export declare const NotesService: common.Type<NotesService>;
export type OrdersService = { place(tenant: string, sku: string): Promise<{ id: number }> };
export declare const OrdersService: common.Type<OrdersService>;
export type OrderCommands = {
  place: import('onceward').Command<'place-order', import('zod').ZodType<unknown, { sku: string }>>;
};
export declare const OrderCommands: common.Type<OrderCommands>;
