package cli

import (
	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/migrate"
)

func newMigrate() *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "migrate FILE",
		Short: "Turn rate-limiting and rate-limiting-advanced into rate-limiting-go",
		Long: `Print a decK, DB-less or Kubernetes file with every rate-limiting and rate-limiting-advanced
instance turned into one of rate-limiting-go that limits the same requests. FILE itself is not
changed, and "-" is standard input.

Comments, order, anchors, vault references and decK templates are kept. Consumer groups become
tags and group_limits, and partials are inlined. What changed is listed on standard error.
An instance that cannot be carried over is printed as it was, with the reason and exit code 1.`,
		Example: `  ratelimitctl migrate kong.yml > kong.new.yml
  ratelimitctl migrate kong.yml | diff kong.yml -
  deck gateway dump | ratelimitctl migrate - | ratelimitctl check -`,
		Args:              withUsage(cobra.ExactArgs(1)),
		ValidArgsFunction: completeKongFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := openKongFile(cmd, args[0])
			if err != nil {
				return err
			}
			findings, converted := migrate.File(file)
			output, err := file.Bytes()
			if err != nil {
				return err
			}

			if wantsJSON(cmd) {
				err = printJSON(cmd, struct {
					Converted int               `json:"converted"`
					Findings  []finding.Finding `json:"findings"`
					Output    string            `json:"output"`
				}{converted, findings, string(output)})
			} else if _, err = cmd.OutOrStdout().Write(output); err == nil {
				printFindings(cmd.ErrOrStderr(), findings, plural(converted, "instance")+" converted")
			}
			if err != nil {
				return err
			}
			return verdict(findings, strict)
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 on warnings too")
	return cmd
}
