apiVersion: v1
kind: Secret
metadata: {name: cluster-autoscaler-aws, namespace: kube-system}
stringData: {AWS_ACCESS_KEY_ID: "AKIAEXAMPLEEXAMPLE00", AWS_SECRET_ACCESS_KEY: "examplesecret/examplesecret+example"}
