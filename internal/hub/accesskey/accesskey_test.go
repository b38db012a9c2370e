package accesskey

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/secret"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

const (
	keyID         = "AKIAEXAMPLEEXAMPLE00"
	otherID       = "AKIAOTHEROTHEROTHER0"
	someSecret    = "hunter2hunter2hunter2"
	consoleHeader = "User name,Password,Access key ID,Secret access key,Console login link\n"
	secretHead    = "apiVersion: v1\nkind: Secret\nmetadata: {name: ca}\n"
)

func forms(key string) []string {
	return []string{
		"[default]\n# aws_access_key_id = AKIAOLDOLDOLDOLDOLD0\naws_access_key_id = " + keyID +
			"\naws_secret_access_key=" + key + "\n",
		"export AWS_SECRET_ACCESS_KEY='" + key + "'\nexport AWS_ACCESS_KEY_ID=\"" + keyID + "\"",
		`{"AccessKey": {"UserName": "ca", "AccessKeyId": "` + keyID + `",` + "\n" +
			`"SecretAccessKey": "` + key + `"}}`,
		"Access key ID,Secret access key\n" + keyID + "," + key + "\n",
	}
}

func TestAKeyIsReadInEveryFormThatAWSHandsOut(t *testing.T) {
	sample.SeedProperties()
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringMatching(`[A-Za-z0-9/+]{40}`).Draw(t, "key")
		for _, data := range sample.Saved(rapid.SampledFrom(forms(key)).Draw(t, "form")) {
			parsed, err := Parse(textfile.Clean(data))
			require.NoError(t, err)
			assert.Equal(t, Key{ID: keyID, Secret: secret.New(key)}, parsed)
		}
	})
}

func TestAFileWithoutOneLastingKeyIsRefused(t *testing.T) {
	one := forms("hunter2hunter2hunter2")[0]
	temporary := strings.Replace(one, keyID, "ASIA"+keyID[4:], 1)
	for text, want := range map[string]string{
		"hunter2": "holds no access key", one + one: "several keys", temporary: "temporary",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func profile(name, id, key string) string {
	return fmt.Sprintf("[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n", name, id, key)
}

func secretWith(section, id, key string) string {
	return fmt.Sprintf("%s%s:\n  AWS_ACCESS_KEY_ID: %s\n  AWS_SECRET_ACCESS_KEY: %s\n", secretHead, section, id, key)
}

// asSecret is the form in which `wgjoin hub autoscaler` prints a key.
func asSecret(key Key) string {
	const data = "stringData: {AWS_ACCESS_KEY_ID: %q, AWS_SECRET_ACCESS_KEY: %q}\n"
	return secretHead + fmt.Sprintf(data, key.ID, key.Secret.Reveal())
}

func keptForms(key string) []string {
	row := `"Doe, J.",,` + keyID + "," + key + ",https://console.test\n"
	texts := []string{
		consoleHeader + row,
		"Keys\n\n" + strings.ReplaceAll(strings.ToUpper(consoleHeader)+row, ",", ";") + ";;;;\n",
		strings.ReplaceAll(consoleHeader+row, ",", "\t"),
		profile("profile ca", keyID, key) + "region = us-east-2\n[sso-session a]\nsso_region = us-east-2\n",
		profile("default", keyID, key) + profile("ca", keyID, key) + "[admin]\nsource_profile = ca\nrole_arn = a\n",
		profile("ca", keyID, key) + "source_profile = elsewhere\nrole_arn = a\n",
		secretWith("data", encoded(keyID), encoded(key)),
		secretWith("data", encoded(keyID+"\n"), encoded(key+"\n")),
		secretWith("data", keyID, key),
		"kind: Namespace\n---\n" + secretWith("stringData", keyID, key),
		secretHead + "data: {AWS_ACCESS_KEY_ID: " + encoded(keyID) + "}\n" +
			"stringData: {AWS_SECRET_ACCESS_KEY: " + key + "}",
		secretHead + "data: {credentials: " + encoded(profile("default", keyID, key)) + "}",
		`{"items": [{"kind": "Secret", "data": {"AWS_ACCESS_KEY_ID": "` + encoded(keyID) +
			`", "AWS_SECRET_ACCESS_KEY": "` + encoded(key) + `"}}]}`,
		`{"AccessKeyId": "` + keyID + `", "SecretAccessKey": "` + strings.ReplaceAll(key, "/", `\/`) + `"}`,
		asSecret(Key{ID: keyID, Secret: secret.New(key)}),
	}
	for _, form := range []string{
		"Secret access key , User name , Access key ID \n \"<key>\" , ca , \"<id>\"\n",
		"<id>,<key>\n", "ID;Schlüssel\n<id>;<key>",
		"ACCESSKEY\t<id>\t2026-01-02T03:04:05Z\t<key>\tActive\tca\n", "AWSAccessKeyId=<id>\nAWSSecretKey=<key>\n",
		"AccessKey:\n  AccessKeyId: <id>\n  SecretAccessKey:\n    <key>\n",
		"aws_access_key_id = <id> ; new\naws_secret_access_key = <key>\n",
		"[s3]\naccess_key_id = <id>\nsecret_access_key = <key>\n",
		"export AWS_ACCESS_KEY_ID=<id>;export AWS_SECRET_ACCESS_KEY=''\"<key>\" # new\nSECRET_KEY=" + someSecret,
		"$Env:AWS_ACCESS_KEY_ID=\"<id>\"; $Env:AWS_SECRET_ACCESS_KEY = '<key>'\n",
		"SET \"AWS_ACCESS_KEY_ID=<id>\"\nset AWS_SECRET_ACCESS_KEY=<key>\n",
		"kubectl create secret generic a --from-literal=AWS_ACCESS_KEY_ID=<id> \\\n" +
			" --from-literal=AWS_SECRET_ACCESS_KEY=<key>",
		"environment:\n- AWS_ACCESS_KEY_ID=<id>\n- AWS_SECRET_ACCESS_KEY=<key>\n",
		"  \"AccessKeyId\": \"<id>\",\n  \"SecretAccessKey\": \"<key>\",\n",
		secretHead + "stringData:\n  cloud: |\n    [a]\n    aws_access_key_id=<id>\n    aws_secret_access_key=<key>\n",
	} {
		texts = append(texts, strings.NewReplacer("<id>", keyID, "<key>", key).Replace(form))
	}
	return texts
}

func TestAKeyIsReadInEveryFormInWhichPeopleKeepIt(t *testing.T) {
	sample.SeedProperties()
	rapid.Check(t, func(t *rapid.T) {
		// A Secret's data that is base64 of text is decoded. A real key is that once in 10^13 times.
		key := "////" + rapid.StringMatching(`[A-Za-z0-9/+]{36}`).Draw(t, "key")
		for _, text := range keptForms(key) {
			saved := sample.Saved(text)
			data := saved[rapid.SampledFrom([]string{"CRLF", "BOM", "UTF-16", "blank lines"}).Draw(t, "saved")]
			parsed, err := Parse(textfile.Clean(data))
			require.NoError(t, err, text)
			require.Equal(t, Key{ID: keyID, Secret: secret.New(key)}, parsed, text)
		}
	})
}

func TestTwoKeysAreRefusedWithTheirPlaces(t *testing.T) {
	created := func(user, id string) string {
		return fmt.Sprintf(`{"AccessKey": {"UserName": %q, "AccessKeyId": %q, "SecretAccessKey": %q}}`+"\n",
			user, id, someSecret)
	}
	row := func(id string) string { return id + "," + someSecret + "\n" }
	one := profile("a", keyID, someSecret)
	plain := secretWith("stringData", keyID, someSecret)
	for text, want := range map[string]string{
		one + profile("profile b", otherID, someSecret):                      `profile "a", profile "b"`,
		`{"AccessKeyId": "` + keyID + `", "AccessKeyId": "` + otherID + `"}`: "entry 1, entry 1",
		one + profile("b", keyID, someSecret+"x"):                            `profile "a", profile "b"`,
		one + "aws_access_key_id = " + otherID:                               `profile "a", line 4`,
		"Access key ID,Secret access key\n" + row(keyID) + row(otherID):      "row 2, row 3",
		consoleHeader + "a,," + row(keyID) + "b,," + row(otherID):            "row 2, row 3",
		row(keyID) + "AWS_ACCESS_KEY_ID=" + otherID:                          "row 1, line 2",
		created("a", keyID) + created("b", otherID):                          `entry 1 "a", entry 2 "b"`,
		plain + "data: {AWS_ACCESS_KEY_ID: " + encoded(otherID) + "}":        `entry 1 "ca", entry 2 "ca"`,
		forms(someSecret)[1] + "\nAWS_ACCESS_KEY_ID=" + otherID:              "line 2, line 3",
		secretWith("data", encoded(keyID), encoded(someSecret)) +
			"  AWS_ACCESS_KEY_ID: " + encoded(otherID): "entry 1",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, "holds several keys ("+want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAKeyThatCannotWorkIsRefusedWithTheCause(t *testing.T) {
	whole := secretWith("data", encoded(keyID), encoded(someSecret))
	for text, want := range map[string]string{
		"```yaml\n" + whole + "```\n":                                                    "lines of Markdown",
		strings.ReplaceAll(whole, "  ", "\t"):                                            "indent with spaces",
		secretWith("stringData", encoded(keyID), encoded(someSecret)):                    "is still in base64",
		secretWith("data", encoded("ASIA"+keyID[4:]), encoded(someSecret)):               "temporary",
		consoleHeader + "a,," + keyID + ",#NAME?,\n":                                     "key in row 2 is cut short",
		consoleHeader + "a,hunter2,,,\n":                                                 "holds no access key",
		profile("a", keyID, someSecret+"-x"):                                             "characters that no key has",
		profile("a", "YOUR_ACCESS_KEY_HERE", someSecret):                                 "placeholder",
		profile("a", "", someSecret):                                                     "holds no access key",
		`{"AccessKeyId": "` + keyID + `"}`:                                               "only its ID",
		"AWS_ACCESS_KEY_ID=" + keyID + "\nAWS_SECRET_ACCESS_KEY=" + someSecret + "$MORE": "in line 2",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestOnlyTheGivenTextIsReadAndNothingIsRunOrWritten(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/other", []byte(profile("default", otherID, someSecret)), 0o600))
	for name, value := range map[string]string{
		"TMPDIR": dir, "HOME": dir, "AWS_SHARED_CREDENTIALS_FILE": dir + "/other", "AWS_CONFIG_FILE": dir + "/other",
		"AWS_ACCESS_KEY_ID": otherID, "AWS_SECRET_ACCESS_KEY": someSecret,
	} {
		t.Setenv(name, value)
	}
	for _, text := range []string{
		"[default]\ncredential_process = touch " + dir + "/ran\n",
		"AWS_ACCESS_KEY_ID=$AWS_ACCESS_KEY_ID\nAWS_SECRET_ACCESS_KEY=$(touch " + dir + "/ran)\n",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, "holds no access key")
	}
	files, err := filepath.Glob(dir + "/*")
	require.NoError(t, err)
	assert.Equal(t, []string{dir + "/other"}, files)
}

func TestALargeFileIsRefusedUnderTheMemoryCap(t *testing.T) {
	for _, piece := range []string{
		"(", "[", "[a]\n", "a,", "a,b\n", "{}", "$(", "- a\n", "access_key_id=a ", profile("a", keyID, someSecret),
		keyID + "," + someSecret + "\n" + otherID + "," + someSecret + "\n",
	} {
		for _, size := range []int{maxScript, textfile.MaxSize} {
			var err error
			text := strings.Repeat(piece, size/len(piece))
			allocated := sample.Allocated(func() { _, err = Parse(text) })
			assert.Less(t, allocated, uint64(sample.MemoryCap), piece)
			assert.ErrorContains(t, err, "holds ", piece)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range append(forms(someSecret), keptForms(someSecret)...) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := Parse(text); err == nil {
			again, err := Parse(asSecret(parsed))
			require.NoError(t, err)
			assert.Equal(t, parsed, again)
		}
	})
}
