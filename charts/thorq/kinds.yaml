# The built-in kinds of workload. The value workloads.extra has entries of the same form, and
# docs/administrators/workload-kinds.md explains them. What paths cannot say is in workloads/src/builtin.
- group: jobset.x-k8s.io
  version: v1alpha2
  resource: jobsets
  kind: JobSet
  controllerUsers:
    - system:serviceaccount:jobset-system:jobset-controller-manager
    - system:serviceaccount:jobset-system:jobset-controller
    - system:serviceaccount:kubeflow-system:jobset-controller-manager
    - system:serviceaccount:kubeflow-system:jobset-controller
  suspend: spec.suspend
  podSets:
    - {each: spec.replicatedJobs, nameFrom: name, template: template.spec.template, count: replicas}
  succeeded: [{condition: Completed}]
  failed: [{condition: Failed}]

- group: ray.io
  version: v1
  resource: rayjobs
  kind: RayJob
  controllerUsers: &ray
    - system:serviceaccount:default:kuberay-operator
    - system:serviceaccount:ray-system:kuberay-operator
  suspend: spec.suspend
  podSets:
    - {name: head, template: spec.rayClusterSpec.headGroupSpec.template, helper: true}
    - {each: spec.rayClusterSpec.workerGroupSpecs, nameFrom: groupName, template: template, count: replicas}
    - {name: submitter, template: spec.submitterPodTemplate, helper: true, later: true}
  succeeded:
    - {path: status.jobDeploymentStatus, values: [Complete]}
    - {path: status.jobStatus, values: [SUCCEEDED]}
  failed: [{path: status.jobDeploymentStatus, values: [Complete, Failed, ValidationFailed]}]

- group: ray.io
  version: v1
  resource: rayclusters
  kind: RayCluster
  controllerUsers: *ray
  suspend: spec.suspend
  podSets:
    - {name: head, template: spec.headGroupSpec.template, helper: true}
    - {each: spec.workerGroupSpecs, nameFrom: groupName, template: template, count: replicas}

- group: kubeflow.org
  version: v1
  resource: pytorchjobs
  kind: PyTorchJob
  controllerUsers: &training [system:serviceaccount:kubeflow:training-operator]
  suspend: spec.runPolicy.suspend
  podSets: [{each: spec.pytorchReplicaSpecs, template: template, count: replicas}]
  succeeded: [{condition: Succeeded}]
  failed: [{condition: Failed}]

- group: kubeflow.org
  version: v1
  resource: tfjobs
  kind: TFJob
  controllerUsers: *training
  suspend: spec.runPolicy.suspend
  podSets: [{each: spec.tfReplicaSpecs, template: template, count: replicas}]
  succeeded: [{condition: Succeeded}]
  failed: [{condition: Failed}]

- group: kubeflow.org
  version: v2beta1
  resource: mpijobs
  kind: MPIJob
  controllerUsers:
    - system:serviceaccount:mpi-operator:mpi-operator
    - system:serviceaccount:kubeflow:mpi-operator
  suspend: spec.runPolicy.suspend
  podSets:
    - {name: launcher, template: spec.mpiReplicaSpecs.Launcher.template, helper: true}
    - {name: worker, template: spec.mpiReplicaSpecs.Worker.template, count: spec.mpiReplicaSpecs.Worker.replicas}
  succeeded: [{condition: Succeeded}]
  failed: [{condition: Failed}]

- group: trainer.kubeflow.org
  version: v1alpha1
  resource: trainjobs
  kind: TrainJob
  controllerUsers:
    - system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager
    - system:serviceaccount:kubeflow:kubeflow-trainer-controller-manager
  suspend: spec.suspend
  podSetsFromChild: true
  succeeded: [{condition: Complete}]
  failed: [{condition: Failed}]

- group: sparkoperator.k8s.io
  version: v1beta2
  resource: sparkapplications
  kind: SparkApplication
  controllerUsers: [system:serviceaccount:spark-operator:spark-operator-controller]
  suspend: spec.suspend
  succeeded: [{path: status.applicationState.state, values: [COMPLETED]}]
  failed: [{path: status.applicationState.state, values: [FAILED]}]

- group: kubernetes.dask.org
  version: v1
  resource: daskjobs
  kind: DaskJob
  controllerUsers: ["system:serviceaccount:dask-operator:dask-kubernetes-operator*"]
  podSets:
    - {name: runner, template: spec.job, helper: true}
    - {name: scheduler, template: spec.cluster.spec.scheduler, helper: true, later: true}
    - {name: worker, template: spec.cluster.spec.worker, count: spec.cluster.spec.worker.replicas, later: true}
  succeeded: [{path: status.jobStatus, values: [Successful]}]
  failed: [{path: status.jobStatus, values: [Failed]}]
