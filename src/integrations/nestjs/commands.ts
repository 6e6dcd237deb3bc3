import { SetMetadata } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import type { Command } from '../../define/definition.js';
import { SetupError } from '../../request/errors.js';

const HOLDS_COMMANDS = 'onceward:commands';

export type NestModule = NonNullable<ReturnType<ModulesContainer['get']>>;
export type Provider = NonNullable<ReturnType<NestModule['providers']['get']>>;

/** Marks a provider whose properties are commands. Their code reaches what the provider injects through `this`. */
export function OnceCommands(): ClassDecorator {
  return SetMetadata(HOLDS_COMMANDS, true);
}

/** The classes that may carry a provider's decorators. After `overrideProvider`, only its token does. */
export function classesOf({ token, metatype, instance }: Provider): object[] {
  return [token, metatype, Object(instance).constructor].filter((each) => typeof each === 'function');
}

/** Gives the commands that the options list, and those of the providers. Nest must have made its providers. */
export function findCommands(modules: ModulesContainer, listed: readonly Command[]): Command[] {
  const found = new Map<string, { command: Command; place: string }>();
  const add = (command: Command, place: string): void => {
    const first = found.get(command.name);
    if (first && first.command !== command) {
      throw new SetupError(
        `Two commands are named ${command.name}: ${first.place}, and ${place}. ` +
          'Rename one. If they are one class, list it in the providers of one module, and export it from there.',
      );
    }
    found.set(command.name, { command, place });
  };
  for (const command of listed) add(command, 'one in app.commands');
  for (const module of modules.values()) {
    for (const provider of [...module.providers.values(), ...module.controllers.values()]) {
      if (!classesOf(provider).some((type) => Reflect.getMetadata(HOLDS_COMMANDS, type))) continue;
      for (const [property, command] of commandsOf(provider)) {
        add(command, `${String(provider.name)}.${property} in ${module.name}`);
      }
    }
  }
  return [...found.values()].map(({ command }) => command);
}

function commandsOf(provider: Provider): [string, Command][] {
  const name = String(provider.name);
  if (provider.isTransient || !provider.isDependencyTreeStatic()) {
    throw new SetupError(
      `${name} has commands, and is transient, is request-scoped or injects a request-scoped provider. ` +
        "A worker has no HTTP request. Use the default scope, and pass the caller in the command's scope or input.",
    );
  }
  const commands = Object.entries<unknown>(Object(provider.instance)).filter(holdsCommand);
  // A test may replace the provider with a value that has no commands.
  if (commands.length === 0 && !provider.isNotMetatype) {
    throw new SetupError(
      `${name} is marked @OnceCommands(), but none of its properties is a command. ` +
        'Give it one, as in: readonly pay = defineCommand({ ... }). Getters and #private fields are not seen.',
    );
  }
  return commands;
}

function holdsCommand(entry: [string, unknown]): entry is [string, Command] {
  const [, value] = entry;
  // Only own properties count, because an injected mock or proxy may claim to have any property.
  return ['kind', 'name', 'input', 'retry', 'whenParked'].every((key) => Object.hasOwn(Object(value), key));
}
