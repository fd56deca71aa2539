// The type of a dashboard's JSON file, made from Grafana's own types.
import type { AnnotationQuery, Dashboard, FieldConfig, Panel } from "@grafana/schema";
import type * as bargauge from "@grafana/schema/dist/esm/raw/composable/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen.js";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen.js";
import type * as timeseries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen.js";

// JSON has strings in place of enums.
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
// Grafana fills in the options that a panel leaves out.
type Some<T> = T extends object ? { [K in keyof T]?: Some<T[K]> } : T;

type PanelOf<Kind, Options, Custom = never> = Omit<Panel, "type" | "options" | "fieldConfig"> & {
  type: Kind;
  options: Some<Options>;
  fieldConfig: { defaults: Omit<FieldConfig, "custom"> & { custom?: Custom }; overrides: [] };
};

// The package has no types for Prometheus's own fields.
type Annotation = AnnotationQuery & { expr: string; step: string; titleFormat: string };

type Saved = Json<
  Omit<Dashboard, "panels" | "annotations"> & {
    annotations: { list: Annotation[] };
    panels: (
      | PanelOf<"bargauge", bargauge.Options>
      | PanelOf<"stat", stat.Options>
      | PanelOf<"timeseries", timeseries.Options, timeseries.FieldConfig>
    )[];
  }
>;

