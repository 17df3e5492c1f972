# Usage: zsh press_tab.zsh FUNCTIONS LINE...
# Types each line and a tab into an interactive zsh, and prints the line that results.
zmodload zsh/zpty
zpty shell "TERM=dumb zsh -fi"
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -Du; bindkey -e"
zpty -w shell 'show() { zle complete-word; print -r "<<"$BUFFER">>"; BUFFER= }'
zpty -w shell 'zle -N show; bindkey "^I" show; PS1=rea""dy'
zpty -r shell reply '*ready*'
for line in "${@:2}"; do
    zpty -w -n shell "$line"$'\t'
    zpty -r shell reply '*<<smolder*>>*'
    print -r -- ${${reply##*<<}%%>>*}
done
zpty -d shell
