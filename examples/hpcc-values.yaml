# Synthetic values for HPCC's Helm chart, for `thorq import hpcc`.
global:
  cost: {perCpu: 0.0565}
placements:
  - pods: ["thorworker-job-.*"]
    placement: {schedulerName: thorq}
thor:
  - name: thor-small
    numWorkers: 2
    maxGraphStartupTime: 14400
    expert: {maxWorkerRegistrationMins: 240}
    managerResources: {cpu: "1", memory: 2G}
    workerResources: {cpu: "4", memory: 4G}
  - name: thor-large
    numWorkers: 8
    numWorkersPerPod: 2
    maxGraphStartupTime: 14400
    expert: {maxWorkerRegistrationMins: 240}
    managerResources: {cpu: "2", memory: 2G}
    workerResources: {cpu: "2", memory: 8G}
    workerMemory: {thirdParty: 500Mi}
    cost: {perCpu: 0.05}
