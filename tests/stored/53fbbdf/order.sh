set -e
ref=$(cat /proc/sys/kernel/random/uuid 2>/dev/null || uuidgen)
token=$(curl -fsS https://api.shop.test/token -d grant_type=client_credentials -d "client_secret=$ref-x" | cut -d '"' -f 4)
curl -fsS https://api.shop.test/orders -H "Authorization: Bearer $token" --json "{\"ref\": \"$ref\", \"cents\": 4200, \"pin\": \"4821\"}"
