package ec2name

// Region matches what [IsRegion] accepts.
var Region = regionForm
