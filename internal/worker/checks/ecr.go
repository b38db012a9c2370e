package checks

import (
	"context"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/worker/join"
)

// checkECR warns only of a right that is known to be missing: many nodes never pull from ECR.
func (f *found) checkECR(e doctor.Exam) (string, error) {
	wiring := join.ECRWiring(f.Spec)
	if len(wiring.Registries) == 0 {
		return "not in use", nil
	}
	if wiring.Operators() {
		return "left to your own provider config", nil
	}
	ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit)
	defer cancel()
	_, err := (aws.Registry{Region: f.Instance.Region}).Login(ctx, f.IMDSEndpoint)
	switch {
	case fault.Has(err, aws.Denied):
		return "", doctor.Warn(err)
	case err != nil:
		return "", doctor.Skip(fault.From(err).What)
	}
	return "the instance's role gets a password in " + f.Instance.Region, nil
}
