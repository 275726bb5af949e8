here=$(dirname "$0")
echo "$1" >> "$here/seeds"
while [ -e "$here/hold" ] && [ "$(wc -l < "$here/seeds")" -gt 12 ]; do sleep 0.1; done
awk -v x="$2" -v y="$3" -v c="$4" 'BEGIN { printf "Error: %.12g", (x - 1)^2 + (y + 2)^2 + c }'
