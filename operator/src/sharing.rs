//! Keeps one copy of what the pods of a job have in common, which is most of a pod's record.

use thorq_crds::admission::Admission;
use thorq_runtime::shared::Shared;

use crate::record::{Detail, PodDetail, Record, Tolerations, UserLabels};

#[derive(Default)]
pub struct SharedParts {
    admissions: Shared<Admission>,
    labels: Shared<UserLabels>,
    finalizers: Shared<Vec<String>>,
    tolerations: Shared<Tolerations>,
}

impl SharedParts {
    pub fn share(&mut self, mut record: Record) -> Record {
        record.admission = self.admissions.share(record.admission);
        record.labels = self.labels.share(record.labels);
        record.finalizers = self.finalizers.share(record.finalizers);
        if let Detail::Pod(PodDetail { tolerations, .. }) = &mut record.detail {
            *tolerations = tolerations.take().map(|own| self.tolerations.share(own));
        }
        record
    }
}
