package report

import (
	"io"

	"github.com/kvscope/kvscope/internal/model"
)

// VerificationJSON writes findings as JSON does, with verify's own account beside them.
func VerificationJSON(w io.Writer, findings []model.Finding, account any) error {
	return writeJSON(w, struct {
		findingsJSON
		Verification any `json:"verification"`
	}{describeFindings(findings), account})
}
