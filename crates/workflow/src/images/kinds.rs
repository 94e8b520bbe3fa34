//! Reads a modality's block by its `kind`, and gives the schema of each kind.
//!
//! serde cannot both flatten structs and refuse unknown keys. So a block's keys are compared with
//! those in its kind's schema, and each of its structs then takes the keys that it knows.

use std::borrow::Cow;
use std::sync::LazyLock;

use indexmap::IndexMap;
use itertools::Itertools;
use orchestrator_imaging::measure::{AnyRegionMeasure, AnySeriesMeasure, AnyVoxelMeasure};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Error};
use serde_json::{Map, Value, json};

use super::{BoldMapKeys, ImageModality, Matrix, RegionKeys, SeriesKeys, Voxels, WithMeasure};

struct ModalityKind {
    schema: Value,
    read: fn(&Value) -> serde_json::Result<ImageModality>,
}

static KINDS: LazyLock<IndexMap<&str, ModalityKind>> = LazyLock::new(|| {
    let mut kinds = IndexMap::new();
    let mut add = |names: &[&'static str], schemas: Vec<Value>, read| {
        let with_reader = schemas.into_iter().map(|schema| ModalityKind { schema, read });
        kinds.extend(names.iter().copied().zip(with_reader));
    };
    add(&["voxels"], plain::<Voxels>("voxels"), |block| {
        Voxels::deserialize(block).map(ImageModality::Voxels)
    });
    add(AnyRegionMeasure::KINDS, measures::<RegionKeys, AnyRegionMeasure>(), |block| {
        with_measure(block).map(ImageModality::OfRegions)
    });
    add(&["matrix"], plain::<Matrix>("matrix"), |block| {
        Matrix::deserialize(block).map(ImageModality::Matrix)
    });
    add(AnyVoxelMeasure::KINDS, measures::<BoldMapKeys, AnyVoxelMeasure>(), |block| {
        with_measure(block).map(ImageModality::OfVoxels)
    });
    add(AnySeriesMeasure::KINDS, measures::<SeriesKeys, AnySeriesMeasure>(), |block| {
        with_measure(block).map(ImageModality::OfSeries)
    });
    kinds
});

impl ImageModality {
    pub fn kinds() -> impl ExactSizeIterator<Item = &'static str> {
        KINDS.keys().copied()
    }

    /// Returns `None` if `kind` is none of [`Self::kinds`].
    pub(crate) fn read(
        kind: &str,
        mut keys: Map<String, Value>,
    ) -> Option<serde_json::Result<Self>> {
        let ModalityKind { schema, read } = KINDS.get(kind)?;
        // A saved model of format 1 lists the keys of related kinds too, as nulls.
        keys.retain(|_, value| !value.is_null());
        let known = schema["properties"].as_object()?;
        if let Some(unknown) = keys.keys().find(|&key| !known.contains_key(key)) {
            let known = known.keys().filter(|&key| key != "kind").join("`, `");
            let message = format!("unknown field `{unknown}`, expected one of `{known}`");
            return Some(Err(Error::custom(message)));
        }
        Some(read(&Value::Object(keys)))
    }
}

fn with_measure<K: DeserializeOwned, M: DeserializeOwned>(
    block: &Value,
) -> serde_json::Result<WithMeasure<K, M>> {
    Ok(WithMeasure { keys: K::deserialize(block)?, measure: M::deserialize(block)? })
}

fn inlined<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().subschema_for::<T>().to_value()
}

fn plain<K: JsonSchema>(kind: &str) -> Vec<Value> {
    let keys = inlined::<K>();
    let own = json!({
        "description": keys["description"],
        "properties": { "kind": { "type": "string", "const": kind } },
        "required": ["kind"],
    });
    vec![merged(&own, &keys)]
}

fn measures<K: JsonSchema, M: JsonSchema>() -> Vec<Value> {
    let (keys, measures) = (inlined::<K>(), inlined::<M>());
    measures["oneOf"].as_array().into_iter().flatten().map(|own| merged(own, &keys)).collect()
}

/// Returns the schema of a block that has the keys of both, and no other.
fn merged(own: &Value, shared: &Value) -> Value {
    let both = || [shared, own].into_iter();
    let properties = both().filter_map(|schema| schema["properties"].as_object()).flatten();
    let required = both().filter_map(|schema| schema["required"].as_array()).flatten();
    json!({
        "description": own["description"].as_str().unwrap_or_default(),
        "type": "object",
        "properties": properties.map(|(key, it)| (key.clone(), it.clone())).collect::<Map<_, _>>(),
        "required": required.collect_vec(),
        "additionalProperties": false,
    })
}

impl JsonSchema for ImageModality {
    fn schema_name() -> Cow<'static, str> {
        "ImageModality".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "oneOf": KINDS.values().map(|kind| &kind.schema).collect_vec() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_described_in_the_schema_and_the_manual() {
        let manual = include_str!("../../../../docs/images.md");
        for (kind, ModalityKind { schema, .. }) in KINDS.iter() {
            assert_eq!(schema["properties"]["kind"]["const"], *kind);
            assert_ne!(schema["description"], "", "give the struct of `{kind}` a doc comment");
            assert!(manual.contains(&format!("`{kind}`")), "describe `{kind}` in docs/images.md");
        }
    }
}
