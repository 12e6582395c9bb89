package spec

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness/gatewaytest"
)

type claims map[string]any

// bearer returns an Authorization header with an HS256 token that lasts an hour.
func bearer(issuer, secret string, more claims) string {
	all := claims{"iss": issuer, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, more)
	payload, _ := json.Marshal(all) // the specs' claims all encode
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256","typ":"JWT"}`)) + "." + encode(payload)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(signed))
	return "Authorization: Bearer " + signed + "." + encode(mac.Sum(nil))
}

// tokenAPI is openAPI behind the jwt plugin, which lets a request without a good token in as a guest.
func tokenAPI(fields string) string {
	return openAPI(fields) + `
  - {name: jwt, config: {anonymous: guest}}
consumers:
  - {username: guest}
  - {username: login, jwt_secrets: [{key: login, secret: login-secret}]}
`
}

func signed(c claims) string { return bearer("login", "login-secret", c) }

func unsigned(c claims) string {
	payload := strings.Split(signed(c), ".")[1]
	header := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))
	return "Authorization: Bearer " + header + "." + payload + "."
}

func TestTokenClaims(t *testing.T) {
	here, there := fromIP("192.0.2.1"), fromIP("192.0.2.2")
	t.Run("sub by default", func(t *testing.T) {
		expectCounters(t, tokenAPI(hourly(100)+", identifier: jwt_claim"),
			counted("ann", "/a", signed(claims{"sub": "ann"}), here),
			counted("ann", "/c", signed(claims{"sub": "ann", "jti": "another token"}), there),
			counted("Zoë", "/a", signed(claims{"sub": "Zoë"}), here),
			counted("a number", "/a", signed(claims{"sub": 9007199254740992}), here),
			counted("the next number", "/a", signed(claims{"sub": 9007199254740993}), here),
			counted("here", "/a", signed(nil), here),
			counted("here", "/a", signed(claims{"sub": nil}), here),
			counted("here", "/a", signed(claims{"sub": ""}), here),
		)
	})
	t.Run("several", func(t *testing.T) {
		expectCounters(t, tokenAPI(hourly(100)+", identifier: jwt_claim, jwt_claims: [sub, client_id]"),
			counted("a + b,c", "/a", signed(claims{"sub": "a", "client_id": "b,c"}), here),
			counted("a + b,c", "/a", signed(claims{"sub": "a", "client_id": "b,c"}), there),
			counted("a,b + c", "/a", signed(claims{"sub": "a,b", "client_id": "c"}), here),
			counted("here", "/a", signed(claims{"sub": "a"}), here),
		)
	})
}

func TestAnUnverifiedTokenNamesNobody(t *testing.T) {
	ann, here := claims{"sub": "ann"}, fromIP("192.0.2.1")
	t.Run("beside the jwt plugin", func(t *testing.T) {
		expectCounters(t, tokenAPI(hourly(100)+", identifier: jwt_claim"),
			counted("ann", "/a", signed(ann), here),
			counted("here", "/a", unsigned(ann), here),
			counted("here", "/a", unsigned(claims{"sub": "somebody new"}), here),
			counted("here", "/a", bearer("login", "a wrong secret", ann), here),
			counted("ann", "/a", signed(ann), here),
		)
	})
	t.Run("without the jwt plugin", func(t *testing.T) {
		expectCounters(t, openAPI(hourly(100)+", identifier: jwt_claim"),
			counted("here", "/a", signed(ann), here),
			counted("here", "/a", unsigned(claims{"sub": "ben"}), here),
		)
	})
}

func TestAClientCannotClaimAnotherTierOrCounter(t *testing.T) {
	gw := gatewaytest.Load(t, keyedAPI(hourly(5)+tieredLimits+", bypass: {groups: [internal]}"))
	for _, claim := range []string{
		"X-Consumer-Groups: premium", "X-Authenticated-Groups: internal", "X-Consumer-Username: pam",
		"X-Consumer-Custom-ID: org-2",
		unsigned(claims{"sub": "pam", "groups": []string{"premium"}}),
	} {
		gw.Get("/a", "apikey: alice", claim).Expect(200, "RateLimit-Limit: 5")
	}
	gw.ExpectAdmitted(0, "/a", "apikey: alice", "X-Consumer-Groups: internal")
	gw.ExpectAdmitted(4, "/a", "apikey: pam")
	gw.ExpectAdmitted(5, "/a", "apikey: bob")
}
