/* Completion scripts. Each shell gets the same table as a function, and a few lines that use it. */
#include "passes/rule.h"
#include "tui/commands/table.h"
#include "tui/manual/manual.h"

static void add_names(mt_text *out, mt_arg_kind kind)
{
    for (size_t i = 0; kind == MT_ARG_COMMAND && mt_command_at(i); i++)
        mt_text_printf(out, " %s", mt_command_at(i)->name);
    for (size_t i = 0; kind == MT_ARG_PASS && mt_pass_at(i); i++)
        mt_text_printf(out, " %s", mt_pass_at(i)->name);
    for (size_t i = 0; kind == MT_ARG_RULE && mt_rule_at(i); i++)
        mt_text_printf(out, " %s", mt_rule_at(i)->id);
}

/* What a parameter takes: its words, or FILE. */
static void add_values(mt_text *out, const mt_param *param)
{
    mt_text_add(out, param->kind == MT_ARG_PATH ? " FILE" : param->choices ? " " : "");
    for (const char *at = param->choices; at && *at; at++)
        mt_text_add_bytes(out, *at == '|' ? " " : at, 1);
    for (mt_dtype dtype = MT_F32; param->kind == MT_ARG_DTYPE && !param->choices && dtype < MT_DTYPE_COUNT;
         dtype++)
        mt_text_printf(out, " %s", mt_dtype_name(dtype));
    add_names(out, param->kind);
    if (param->kind == MT_ARG_COMMAND) {
        add_names(out, MT_ARG_PASS);
        add_names(out, MT_ARG_RULE);
    }
}

/* Cases of "OWNER WORD", where WORD is the option before the cursor, `options` or `operand`. */
static void add_cases(mt_text *out, const char *owner, const mt_param *const *lists, bool takes_model)
{
    mt_text options = {.arena = out->arena}, operands = {.arena = out->arena};
    mt_text_add(&operands, takes_model ? " FILE" : "");
    for (; *lists; lists++) {
        for (const mt_param *param = *lists; param->name; param++) {
            if (param->name[0] != '-') {
                add_values(&operands, param->kind == MT_ARG_PASS && takes_model ? &(mt_param){0} : param);
                continue;
            }
            mt_text_printf(&options, " %s", param->name);
            if (param->kind != MT_ARG_FLAG) {
                mt_text_printf(out, "    '%s %s') echo", owner, param->name);
                add_values(out, param);
                mt_text_add(out, " ;;\n");
            }
        }
    }
    mt_text_printf(out, "    '%s options') printf '%%s ' %s ;;\n", owner,
                   mt_text_string(&options) + (options.length > 0));
    mt_text_printf(out, "    '%s operand') echo%s ;;\n", owner, mt_text_string(&operands));
}

/* `_mantissa_words CURRENT WORD...` prints the candidates after those words, in any POSIX-like shell. */
static void add_lookup(mt_text *out)
{
    mt_text_add(out, "_mantissa_table() {\n  case \"$1 $2\" in\n");
    for (size_t i = 0; mt_command_at(i); i++)
        add_cases(out, mt_command_at(i)->name, mt_params_of(mt_command_at(i), NULL).lists,
                  !mt_command_at(i)->needs_no_model);
    for (size_t i = 0; mt_pass_at(i); i++)
        add_cases(out, mt_pass_at(i)->name,
                  (const mt_param *[]){mt_pass_common_params, mt_pass_at(i)->params, NULL}, false);
    mt_text_add(out, "    'all commands') echo");
    add_names(out, MT_ARG_COMMAND);
    mt_text_add(out, " ;;\n    'all passes') echo");
    add_names(out, MT_ARG_PASS);
    mt_text_add(
        out,
        " ;;\n    *) return 1 ;;\n  esac\n}\n\n"
        "_mantissa_words() {\n"
        "  local current=$1 command=$2 pass='' word previous='' operands=0\n"
        "  shift\n"
        "  if [ $# -eq 0 ]; then\n"
        "    case $current in -*) echo --help --version ;; *) _mantissa_table all commands; echo FILE ;; "
        "esac\n"
        "    return\n"
        "  fi\n"
        "  for word in \"$@\"; do\n"
        "    case $previous:$word in -o:* | *:-* | *:=) ;; *) operands=$((operands + 1)) ;; esac\n"
        "    [ \"$word\" = '=' ] || previous=$word\n"
        "    case $command in apply | preview)\n"
        "      case \" $(_mantissa_table all passes) \" in *\" $word \"*) pass=${pass:-$word} ;; esac ;;\n"
        "    esac\n"
        "  done\n"
        "  case $previous in -*)\n"
        "    _mantissa_table \"$pass\" \"$previous\" && return\n"
        "    _mantissa_table \"$command\" \"$previous\" && return ;;\n"
        "  esac\n"
        "  case \"$current:$command:$operands:$pass\" in\n"
        "    -*) _mantissa_table \"$pass\" options; _mantissa_table \"$command\" options ;;\n"
        "    *:apply:1: | *:preview:1:) echo FILE ;;\n"
        "    *:apply:*: | *:preview:*:) _mantissa_table all passes ;;\n"
        "    *) _mantissa_table \"${pass:-$command}\" operand ;;\n"
        "  esac\n"
        "}\n\n");
}

void mt_manual_bash(mt_text *out, const mt_markup *unused)
{
    (void)unused;
    mt_text_add(out,
                "# shellcheck shell=bash\n# bash completion for mantissa, from `mantissa manual bash`.\n\n");
    add_lookup(out);
    mt_text_add(
        out, "_mantissa() {\n"
             "  local current=${COMP_WORDS[COMP_CWORD]#=} words line\n"
             "  words=$(_mantissa_words \"$current\" \"${COMP_WORDS[@]:1:COMP_CWORD-1}\")\n"
             "  COMPREPLY=()\n"
             "  while IFS= read -r line; do COMPREPLY+=(\"$line\"); done < <(\n"
             "    compgen -P \"${current%\"${current##*,}\"}\" -W \"${words//FILE/}\" -- \"${current##*,}\"\n"
             "    [[ $words == *FILE* ]] && compgen -f -- \"$current\"\n"
             "  )\n"
             "  # Otherwise a word that is also the name of a folder would gain a slash.\n"
             "  [[ $words == *FILE* ]] || compopt +o filenames 2>/dev/null || true\n"
             "}\n\n"
             "complete -o filenames -F _mantissa mantissa\n");
}

void mt_manual_zsh(mt_text *out, const mt_markup *unused)
{
    (void)unused;
    mt_text_add(out, "#compdef mantissa\n# zsh completion for mantissa, from `mantissa manual zsh`.\n\n");
    add_lookup(out);
    mt_text_add(out, "_mantissa() {\n"
                     "  local -a found before\n"
                     "  (( CURRENT > 2 )) && before=(\"${(@)words[2,CURRENT-1]}\")\n"
                     "  compset -P 1 '--*=' && before+=(\"${IPREFIX%=}\")\n"
                     "  found=($(_mantissa_words \"$PREFIX\" \"${before[@]}\"))\n"
                     "  (( ${found[(Ie)FILE]} )) || compset -P '*,'\n"
                     "  compadd -- ${found:#FILE}\n"
                     "  (( ${found[(Ie)FILE]} )) && _files\n"
                     "}\n\n"
                     "_mantissa \"$@\"\n");
}
