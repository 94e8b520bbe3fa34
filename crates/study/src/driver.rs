//! The course of a run.

use std::sync::Arc;

use async_trait::async_trait;
use orchestrator_task::{Driver, Failure, Outputs, Runner, Submission};
use serde::{Deserialize, Serialize};

use crate::kind::encode;
use crate::{deploy, gather};

/// What a submission asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Goal {
    /// Returns `check.txt`, for standard output.
    Check,
    /// Returns the features as files.
    Extract { maps: bool },
    /// Returns the results folder.
    Run,
    /// Returns `predictions.tsv`.
    Predict(deploy::Prediction),
}

pub struct StudyDriver;

#[async_trait]
impl Driver for StudyDriver {
    async fn drive(
        &self,
        submission: Submission,
        runner: Arc<dyn Runner>,
    ) -> Result<Outputs, Failure> {
        let runner = runner.as_ref();
        let (workflow, goal) = gather::open(&submission)?;
        if let Goal::Predict(prediction) = goal {
            return deploy::predict(runner, workflow, &submission.assets, prediction).await;
        }
        let roster = gather::roster(runner, &workflow, &submission.assets).await?;
        if let Goal::Check = goal {
            let text = runner
                .write(roster.describe().into(), orchestrator_task::Provenance::public())
                .await?;
            return Ok([("check.txt".to_owned(), text)].into());
        }
        if let Goal::Extract { maps } = goal {
            return gather::export(runner, &workflow, roster, maps).await;
        }
        let _ = (gather::features(runner, &workflow, roster).await?, encode(&0));
        todo!()
    }
}
