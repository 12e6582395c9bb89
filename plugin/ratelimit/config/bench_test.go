package config_test

import (
	"testing"

	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/ratelimit/config/configtest"
)

// BenchmarkValidateAndResolve measures what ratelimitctl does for each instance in a file.
func BenchmarkValidateAndResolve(b *testing.B) {
	for name, fields := range map[string]string{"small": `"redis": {"host": "a"}`,
		"large": everything[len(kongsKeys):]} {
		settings := configtest.Decode(with(fields))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				v, err := config.Schema.Validate(settings)
				if err == nil {
					_, err = config.Resolve(v, "")
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
