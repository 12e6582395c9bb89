package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/test/harness"
)

const (
	plansFile = "kong/examples/saas-plans.yml"

	// planTags make a consumer a member of the example's organisation, with a limit that is out of reach.
	planTags = `["org:acme", "limit:api:month=1000000000"]`
)

// readPlans returns the limiter's config in plansFile as YAML pairs, with each rule's limit out of reach.
func readPlans() (string, error) {
	root, err := harness.Root()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(root, plansFile))
	if err != nil {
		return "", err
	}
	var file struct {
		Plugins []struct {
			Name   string
			Config struct {
				Rules []map[string]any
				Rest  map[string]any `yaml:",inline"`
			}
		}
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return "", fmt.Errorf("%s: %w", plansFile, err)
	}
	for _, p := range file.Plugins {
		if p.Name != pluginName {
			continue
		}
		for _, rule := range p.Config.Rules {
			rule["limit"] = []int{unreached}
		}
		p.Config.Rest["rules"] = p.Config.Rules
		object, err := json.Marshal(p.Config.Rest)
		return strings.TrimSuffix(strings.TrimPrefix(string(object), "{"), "}"), err
	}
	return "", fmt.Errorf("%s has no global %s", plansFile, pluginName)
}
