export * from './advice/advice.service';
export * from './insights.module';
export * from './peaks-above';
export { MeterModule } from './usage/meter.service';
