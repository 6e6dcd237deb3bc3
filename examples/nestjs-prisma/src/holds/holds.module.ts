import { Module } from '@nestjs/common';
import { ShowsModule } from '../shows/shows.module.js';
import { HoldsCommands } from './holds.commands.js';
import { HoldsController } from './holds.controller.js';

@Module({ imports: [ShowsModule], controllers: [HoldsController], providers: [HoldsCommands] })
export class HoldsModule {}
