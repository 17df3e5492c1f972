// Work for a compiler: ordinary use of the standard library's templates.
#include <algorithm>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

template <typename Key> static std::string most_common(const std::string &text)
{
    std::istringstream input(text);
    std::unordered_map<Key, long> counts;
    for (Key key{}; input >> key;)
        counts[key]++;

    std::vector<std::pair<Key, long>> rows(counts.begin(), counts.end());
    std::stable_sort(rows.begin(), rows.end(),
                     [](const auto &a, const auto &b) { return a.second > b.second; });

    std::map<long, std::vector<std::shared_ptr<Key>>> by_count;
    for (const auto &row : rows)
        by_count[row.second].push_back(std::make_shared<Key>(row.first));

    std::ostringstream output;
    for (const auto &[count, keys] : by_count)
        for (const auto &key : keys)
            output << count << ' ' << *key << '\n';
    return output.str();
}

std::string describe(const std::string &text)
{
    return most_common<std::string>(text);
}
