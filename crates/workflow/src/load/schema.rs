//! The JSON Schema of a workflow, for editors.

use indexmap::IndexMap;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::analysis::{Evaluation, Model};
use crate::data::{CohortBlock, Contrast, Source, TargetBlock};
use crate::effects::Effects;
use crate::images::Bold;
use crate::normative::NormativeTable;
use crate::outputs::Outputs;
use crate::statistics::Statistics;

/// Generates the schema from the types that a workflow is read into, and adds `each` and the
/// overrides of sites.
pub fn json_schema() -> Value {
    // Draft 7 is what TOML editors understand.
    let settings =
        SchemaSettings::draft07().with(|settings| settings.definitions_path = "/$defs".into());
    let shared = &mut settings.clone().into_generator();
    // The data blocks are inlined, since sites need their own, looser copies.
    let generator =
        &mut settings.with(|settings| settings.inline_subschemas = true).into_generator();
    let mut kinds = Vec::new();
    collect_kinds(of::<Source>(generator), &mut kinds);
    for kind in &mut kinds {
        kind["properties"]["max_missing"] = json!({
            "description": "A subject with a greater share of missing features lacks the modality. Default: 0.2.",
            "type": "number", "minimum": 0, "maximum": 1,
        });
    }
    let data = IndexMap::from([
        ("cohort", of::<CohortBlock>(generator)),
        ("contrast", of::<Contrast>(generator)),
        ("bold", of::<Bold>(generator)),
        ("modality", json!({ "anyOf": kinds })),
    ]);
    let section = |name: &str, block: Value| if name == "cohort" { block } else { named(block) };
    let overrides: serde_json::Map<_, _> = data
        .iter()
        .map(|(&name, block)| (name.to_owned(), section(name, partial(block.clone()))))
        .collect();
    let mut properties = json!({
        "name": { "description": "For listings and the report. Default: the file's.", "type": "string" },
        "description": { "description": "Printed under the report's title.", "type": "string" },
        "seed": { "description": "Decides every split and permutation.", "type": "integer", "minimum": 0 },
        "primary": { "description": "The model that the report leads with. Default: the best.", "type": "string" },
        "site": named(json!({ "type": "object", "properties": overrides, "additionalProperties": false })),
        "target": named(of::<TargetBlock>(generator)),
        "model": named(of::<Model>(shared)),
        "evaluation": named(of::<Evaluation>(shared)),
        "effects": named(of::<Effects>(shared)),
        "normative": named(of::<NormativeTable>(shared)),
        "statistics": of::<Statistics>(shared),
        "outputs": of::<Outputs>(shared),
    });
    for (name, block) in data {
        properties[name] = section(name, block);
    }
    allow_each(&mut properties["modality"]);
    if let Value::Array(kinds) = &mut properties["modality"]["additionalProperties"]["anyOf"] {
        kinds.push(json!({ "$ref": "#/$defs/each" }));
    }
    let mut definitions = shared.take_definitions(true);
    let is_swept = |name: &str| {
        !["Evaluation", "Effects", "LearningCurve", "NormativeTable", "Statistics", "Outputs"]
            .contains(&name)
    };
    definitions
        .iter_mut()
        .filter(|(name, _)| is_swept(name))
        .for_each(|(_, schema)| allow_each(schema));
    let each = json!({
        "description": "Makes one model or modality for each entry.",
        "type": "object", "required": ["each"], "additionalProperties": false,
        "properties": { "each": { "type": ["array", "object"] } },
    });
    // If `kind` itself has an `each`, the other valid keys are known only after expansion, so any
    // are allowed.
    let of_each_kind =
        json!({ "type": "object", "required": ["kind"], "properties": { "kind": each } });
    definitions.insert("each".to_owned(), json!({ "anyOf": [each, of_each_kind] }));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "orchestrator workflow",
        "type": "object", "required": ["cohort"], "additionalProperties": false,
        "properties": properties,
        "$defs": definitions,
    })
}

fn of<T: JsonSchema>(generator: &mut SchemaGenerator) -> Value {
    generator.subschema_for::<T>().to_value()
}

fn named(block: Value) -> Value {
    json!({ "type": "object", "additionalProperties": block })
}

fn collect_kinds(mut schema: Value, kinds: &mut Vec<Value>) {
    let forms = ["anyOf", "oneOf"].into_iter().find_map(|key| schema.get_mut(key).map(Value::take));
    match forms {
        Some(Value::Array(forms)) => forms.into_iter().for_each(|form| collect_kinds(form, kinds)),
        _ => kinds.push(schema),
    }
}

/// Turns the schema of a block into that of a site's override, in which no key is required and any
/// key can be unset.
fn partial(mut block: Value) -> Value {
    if let Some(Value::Array(forms)) = block.get_mut("anyOf").map(Value::take) {
        return json!({ "anyOf": forms.into_iter().map(partial).collect::<Vec<_>>() });
    }
    block["required"] = json!([]);
    block["properties"]["unset"] = json!({
        "description": "Keys of the common block that this site does without.",
        "type": ["string", "array"],
    });
    block
}

/// Lets `{ each = [...] }` stand for the value of any key but `kind`, or the entry of any list.
fn allow_each(schema: &mut Value) {
    let or_each = |value: &mut Value| {
        allow_each(value);
        let description = value.get("description").cloned();
        *value = json!({ "anyOf": [value.take(), { "$ref": "#/$defs/each" }] });
        description.into_iter().for_each(|text| value["description"] = text);
    };
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(keys)) => keys
                .iter_mut()
                .filter(|(key, _)| *key != "kind")
                .for_each(|(_, value)| or_each(value)),
            ("items", entry @ Value::Object(_)) => or_each(entry),
            ("anyOf" | "oneOf" | "allOf", Value::Array(forms)) => {
                forms.iter_mut().for_each(allow_each)
            }
            ("additionalProperties", block) => allow_each(block),
            _ => {}
        }
    }
}
